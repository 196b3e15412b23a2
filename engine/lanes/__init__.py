"""The CPU back end: machine code in which each SIMD lane is one learner.

A rule passes through these modules in order:

    tracing     the step, its gradient and the update become torch operations (`graph`)
    translate   a graph becomes statements over flat buffers (`program`)
    schedule    statements are placed before, inside and after the window's two time loops
    fusion      neighbouring statements share a loop
    layout      a vector is given to many learners abreast, or to one alone
    emit        loops become LLVM IR, with `arithmetic` for each primitive and `access` for memory
    backend     the IR is compiled (`native`) and run on populations
"""
