# Julia's element types and operators, in the library's terms.

"""
    datatype(T) -> LibUnisono.ncclDataType_t or nothing

The library's number type with the same bits as `T`. Add a method to reduce a type of your own, such
as an 8-bit float.
"""
datatype(::Type) = nothing
datatype(::Type{Int8}) = ncclInt8
datatype(::Type{UInt8}) = ncclUint8
datatype(::Type{Int32}) = ncclInt32
datatype(::Type{UInt32}) = ncclUint32
datatype(::Type{Int64}) = ncclInt64
datatype(::Type{UInt64}) = ncclUint64
datatype(::Type{Float16}) = ncclFloat16
datatype(::Type{Float32}) = ncclFloat32
datatype(::Type{Float64}) = ncclFloat64
@static if isdefined(Core, :BFloat16)
    datatype(::Type{Core.BFloat16}) = ncclBfloat16
end

struct Average end

"""
    avg

The operator that gives the sum divided by the number of ranks; for integers, toward zero.
"""
const avg = Average()

Base.show(io::IO, ::Average) = print(io, "avg")

const Bitwise = Union{typeof(&),typeof(|),typeof(xor)}

operator(::typeof(+)) = ncclSum
operator(::typeof(*)) = ncclProd
operator(::typeof(max)) = ncclMax
operator(::typeof(min)) = ncclMin
operator(::Average) = ncclAvg
operator(::typeof(&)) = unisonoBitAnd
operator(::typeof(|)) = unisonoBitOr
operator(::typeof(xor)) = unisonoBitXor
function operator(op)
    throw(ArgumentError("$op is no operator of Unisono's; use +, *, min, max, &, |, xor or Unisono.avg"))
end

"One Julia element, as `width` of the library's."
struct Encoding
    type::ncclDataType_t
    width::Int
end

element_bytes(::Type{T}) where {T} = Base.elsize(Vector{T})

"For moving elements. Numbers keep their type, so that they match those of ranks in other languages."
function encoding(::Type{T}) where {T}
    isbitstype(T) || throw(ArgumentError("elements must be of an isbits type, and $T is not"))
    type = datatype(T)
    type === nothing && return Encoding(ncclUint8, element_bytes(T))
    # Otherwise a wrong method of `datatype` would have the library run past a buffer's end.
    datatype_bytes(type) == element_bytes(T) ||
        throw(ArgumentError("`datatype` gives $type for $T, but their sizes differ"))
    return Encoding(type, 1)
end

function datatype_bytes(type::ncclDataType_t)
    type in (ncclInt64, ncclUint64, ncclFloat64) && return 8
    type in (ncclInt32, ncclUint32, ncclFloat32) && return 4
    return type in (ncclFloat16, ncclBfloat16) ? 2 : 1
end

"For reducing elements with `op`."
function encoding(::Type{T}, op) where {T}
    can_reduce(T, op) || throw(ArgumentError("$op cannot reduce elements of type $T"))
    T <: Complex || return encoding(T)
    part = encoding(real(T))
    return Encoding(part.type, 2 * part.width)
end

can_reduce(::Type{T}, op) where {T} = datatype(T) !== nothing && !(op isa Bitwise && T <: AbstractFloat)
can_reduce(::Type{<:Union{Int16,UInt16,Int128,UInt128}}, op) = op isa Bitwise
can_reduce(::Type{Bool}, op) = !(op === (+) || op === avg)
can_reduce(::Type{Complex{T}}, op) where {T} = (op === (+) || op === avg) && can_reduce(T, op)
