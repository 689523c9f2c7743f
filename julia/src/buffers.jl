# The checks that C cannot make, since it sees only addresses.

"An array in a call, with the length that the call was checked for."
struct Buffer{A,S}
    array::A
    length::Int
    stream::S
end

function lower(buffer::Buffer)
    length(buffer.array) == buffer.length || throw(DimensionMismatch("a buffer was resized from \
        $(buffer.length) to $(length(buffer.array)) elements before its group ended"))
    return Ptr{Cvoid}(device_pointer(buffer.array, buffer.stream))
end

struct Stream{S}
    stream::S
end

lower(it::Stream) = Ptr{Cvoid}(stream_handle(it.stream))

"What all the buffers of one call have in common."
struct Call{T,S}
    comm::Communicator
    encoding::Encoding
    stream::Stream{S}
end

"`leading` is a buffer that this rank must give. It sets the element type, and the default stream."
function Call(comm::Communicator, name::Symbol, leading, stream, op::Vararg{Any,N}) where {N}
    check_place(comm, name, leading)
    chosen = stream === nothing ? default_stream(leading) : stream
    T = eltype(leading)
    return Call{T,typeof(chosen)}(comm, encoding(T, op...), Stream(chosen))
end

function check_place(comm::Communicator, name::Symbol, array)
    array === nothing && throw(ArgumentError("`$name` is `nothing`, but rank $(rank(comm)) needs one"))
    array isa Union{Number,Symbol} && throw(ArgumentError("`$name` is $(repr(array)); put it in a Ref"))
    device(array) == device(comm) || throw(ArgumentError("`$name` is on $(device_name(device(array))), \
        but the communicator is on $(device_name(device(comm))); choose that with `device` when you make it"))
    return nothing
end

"`array` as a buffer of `call`, of any length."
function buffer(call::Call{T}, name::Symbol, array) where {T}
    check_place(call.comm, name, array)
    eltype(array) === T ||
        throw(ArgumentError("`$name` has elements of type $(eltype(array)), but the other buffer has $T"))
    return Buffer(array, Int(length(array)), call.stream.stream)
end

"`array` as a buffer of `call`, which must have `segments` times `count` elements."
function buffer(call::Call, name::Symbol, array, count::Integer, segments::Integer=1)
    it = buffer(call, name, array)
    it.length == count * segments || wrong_length(name, it.length, count, segments)
    return it
end

@noinline function wrong_length(name, length, count, segments)
    reason = segments == 1 ? "" : ": $count for each of $segments ranks"
    throw(DimensionMismatch("`$name` has $length elements, but it needs $(count * segments)$reason"))
end

"`count` Julia elements, as the library's count and type."
elements(call::Call, count::Integer) = (Csize_t(count * call.encoding.width), call.encoding.type)

"Submits a C function whose last arguments are the communicator and the stream."
function enqueue(c_function::F, call::Call, arguments::Vararg{Any,N}) where {F,N}
    submit(c_function, arguments..., call.comm, call.stream)
end
