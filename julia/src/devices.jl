# The interface through which arrays and streams reach the library.

"""
    device(comm)
    device(array)

Where a rank runs, or an array's elements are: a GPU's number, or `:cpu`.

An array type becomes a buffer through methods of this and [`device_pointer`](@ref). With a method
for a package's own kind of device, that can be given as a communicator's `device`.
"""
device(array::AbstractArray) = not_a_buffer(array)
device(other) = throw(ArgumentError("$(repr(other)) is neither an array, a Ref, a GPU's number nor :cpu"))

"""
    device_pointer(array, stream) -> Ptr

The address of the first element, for use on `stream`. The others must follow it with no gaps. It may
be asked for more than once in a call.
"""
device_pointer(array, stream) = not_a_buffer(array)

"""
    default_stream(array)

The stream of a call on `array` that names none. By default it is `nothing`, CUDA's null stream.
"""
default_stream(array) = nothing

"""
    stream_handle(stream) -> Ptr

The `cudaStream_t` of `stream`. Give a method to each type that is to be passed as a `stream`.
"""
stream_handle(::Nothing) = C_NULL
stream_handle(handle::Ptr) = handle
function stream_handle(stream)
    throw(ArgumentError("a $(typeof(stream)) is no stream: it has no method of Unisono.stream_handle"))
end

@noinline function not_a_buffer(array)
    throw(ArgumentError("a $(typeof(array)) cannot be a buffer; `collect` it, or if its elements lie in \
        memory with no gaps, give its type methods of Unisono.device and Unisono.device_pointer"))
end

"The `device` argument of the C functions."
function device_number(place)
    place === :cpu && return UNISONO_CPU
    place isa Integer || return device_number(device(place))
    0 <= place <= typemax(Cint) || throw(ArgumentError("$place is no GPU's number; the CPU is :cpu"))
    return Int(place)
end

# CUDA.jl has a current GPU for each task, whereas the library would take the thread's.
function device_number(::Nothing)
    cuda = Base.get_extension(@__MODULE__, :UnisonoCUDAExt)
    is_cpu_forced = lowercase(get(ENV, "UNISONO_DEVICE", "")) == "cpu"
    gpu = cuda === nothing || is_cpu_forced ? nothing : cuda.current_gpu()
    return something(gpu, UNISONO_DEFAULT_DEVICE)::Int
end

device_name(place) = place === :cpu ? "the CPU" : "GPU $place"
