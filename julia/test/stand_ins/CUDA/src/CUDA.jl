"Stands in for what the extension uses of CUDA.jl. It has no memory, so no call can run on it."
module CUDA

struct CuDevice
    number::Int
end

struct CuStream
    handle::Ptr{Cvoid}
end

mutable struct CuArray <: DenseVector{Float32}
    const device::CuDevice
    "The stream that was current when its pointer was last taken."
    owner::Union{CuStream,Nothing}
end

functional() = true
deviceid(gpu::CuDevice) = gpu.number
device() = get(task_local_storage(), :device, CuDevice(0))
device(array::CuArray) = array.device
device!(f, gpu::CuDevice) = task_local_storage(f, :device, gpu)
stream() = get(task_local_storage(), :stream, CuStream(Ptr{Cvoid}(100 + device().number)))
stream!(f, current::CuStream) = task_local_storage(f, :stream, current)

function Base.pointer(array::CuArray)
    device() == array.device || error("the array's GPU is not current")
    array.owner = stream()
    return Ptr{Float32}(4096)
end

end
