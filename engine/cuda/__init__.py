"""The GPU back end: the schedule, the arithmetic and the order of sums of `lanes`, as PTX.

teams         how many learners a thread block serves, and with how many threads each
plan          what goes in shared memory, and which loops can run between two barriers
kernel        the loops as LLVM IR, with `tiles` for each thread's share and `access` for memory
traced_loops  the kernels that draw streams and tally records, from their own Python source
targets       what differs between PTX and the host run of the same kernel
devices       what compiles and launches a kernel: `driver` for a GPU, or the host
arrays        arrays that stay on the device, and `matrix` for a whole population's
backend       runs populations, once `check` has compared the first windows with CPU lanes
"""
