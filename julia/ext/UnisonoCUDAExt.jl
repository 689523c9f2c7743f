"CUDA.jl's arrays, devices and streams. Untried: it has never run with CUDA.jl, or on a GPU."
module UnisonoCUDAExt

import CUDA
import Unisono

current_gpu() = CUDA.functional() ? Unisono.device(CUDA.device()) : nothing

Unisono.device(gpu::CUDA.CuDevice) = Int(CUDA.deviceid(gpu))
Unisono.device(array::CUDA.CuArray) = Unisono.device(CUDA.device(array))

Unisono.default_stream(array::CUDA.CuArray) = CUDA.device!(CUDA.stream, CUDA.device(array))
Unisono.stream_handle(stream::CUDA.CuStream) = Ptr{Cvoid}(stream.handle)

# Taking a pointer hands the memory to the task's current stream, after which CUDA.jl orders other uses
# of the array. So the call's stream is made current meanwhile.
function Unisono.device_pointer(array::CUDA.CuArray, stream::CUDA.CuStream)
    return CUDA.device!(CUDA.device(array)) do
        CUDA.stream!(() -> Ptr{Cvoid}(UInt(pointer(array))), stream)
    end
end

function Unisono.device_pointer(::CUDA.CuArray, stream)
    throw(ArgumentError("the `stream` of a call on a CuArray must be a CuStream, not a $(typeof(stream))"))
end

end
