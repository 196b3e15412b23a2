"""The GPU back end: the schedule, the arithmetic and the order of sums of `lanes`, as PTX.

plan        how threads share the learners, and what goes in shared memory
kernel      the schedule's loops as phases of a thread block
loops       the loops that draw streams and tally records, from their own Python source
targets     what differs between PTX and the host run of the same kernel
devices     what compiles and launches a kernel: `driver` for a GPU, or the host
arrays      arrays that stay on the device
backend     runs populations, once `check` has compared the first windows with CPU lanes
"""
