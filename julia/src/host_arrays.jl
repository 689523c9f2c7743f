# The device interface for Base's arrays, and for its wrappers around any buffer.

# Not DenseArray: GPU arrays are that too, and their addresses must not be taken for the host's.
const HostArray = @static isdefined(Base, :Memory) ? Union{Array,Memory} : Array

device(::Union{HostArray,Base.RefValue}) = :cpu
device_pointer(array::HostArray, stream) = pointer(array)
device_pointer(cell::Base.RefValue{T}, stream) where {T} = Base.unsafe_convert(Ptr{T}, cell)

const Relabelled = Union{Base.ReshapedArray,Base.ReinterpretArray}

device(array::Union{SubArray,Relabelled}) = device(parent(array))
default_stream(array::Union{SubArray,Relabelled}) = default_stream(parent(array))
device_pointer(array::Relabelled, stream) = device_pointer(parent(array), stream)

function device_pointer(part::SubArray, stream)
    whole = parent(part)
    start = device_pointer(whole, stream)
    isempty(part) && return start
    offset = contiguous_offset(whole, parentindices(part))
    offset === nothing && throw(ArgumentError("a view of size $(size(part)) is strided or indexed by a \
        list, but a buffer's elements must lie in order with no gaps; `copy` it"))
    return start + offset * element_bytes(eltype(whole))
end

"How many elements of `whole` precede those at `indices`, or `nothing` unless those are one run."
function contiguous_offset(whole, indices, dimension=1, stride=1, run=1)
    isempty(indices) && return 0
    index, axis = first(indices), axes(whole, dimension)
    index isa Union{Integer,AbstractRange{<:Integer}} || return nothing
    index isa AbstractRange && length(index) > 1 && step(index) * stride != run && return nothing
    rest = contiguous_offset(whole, Base.tail(indices), dimension + 1, stride * length(axis), run * length(index))
    return rest === nothing ? nothing : rest + (first(index) - first(axis)) * stride
end
