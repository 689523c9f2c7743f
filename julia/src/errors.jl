"""
    UnisonoError

A failure that the C library has reported. `message` is its full text, and `code` the result, such as
`LibUnisono.ncclTimeout`. After `ncclInvalidArgument` the communicator is still usable.
"""
struct UnisonoError <: Exception
    code::ncclResult_t
    message::String
end

function Base.showerror(io::IO, failure::UnisonoError)
    print(io, "UnisonoError (", failure.code, "): ", failure.message)
end

# The message is the thread's, so nothing between the call and this may yield.
@noinline latest_error(code) = UnisonoError(code, unsafe_string(ncclGetLastError(C_NULL)))

# What is still in progress is waited for by `await`.
is_failure(code::ncclResult_t) = code != ncclSuccess && code != ncclInProgress

checked(code::ncclResult_t) = is_failure(code) ? throw(latest_error(code)) : nothing

"What a C function writes to its last argument."
function query(c_function, ::Type{T}, arguments...) where {T}
    answer = Ref{T}()
    checked(c_function(arguments..., answer))
    return answer[]
end
