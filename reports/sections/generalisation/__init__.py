"""What learners do on strings and tasks that they were not trained on."""

from slotlab.reports.section import Heading

TEST_SUITES = Heading("suites", "Test suites")
