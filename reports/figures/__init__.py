"""What any figure needs, and the drawings of one learner that several pages share."""
