"""
The functions of `nccl.h` and `unisono.h`, with their types and constants, under the same names.

Functions return their result code and never throw for it. Other threads can collect garbage while
one waits. Groups and `ncclGetLastError` belong to the operating system's thread, so a task must not
yield inside a group, or between a failure and asking for its message.
"""
module LibUnisono

import Libdl

include("loading.jl")
include("calling.jl")
include("types.jl")
include("functions.jl")

for name in names(@__MODULE__; all=true)
    occursin(r"^(nccl|unisono|cuda|NCCL_|UNISONO_)", String(name)) && @eval export $name
end

end
