# Finding the library. That is left to the first call, so the package loads without it.

const FILE_NAME = "libunisono_nccl.so"

"An address that is looked up once. Threads that race store the same value."
mutable struct CachedAddress
    @atomic value::Ptr{Cvoid}
end
CachedAddress() = CachedAddress(C_NULL)

@inline function cached(look_up, cache::CachedAddress)
    address = @atomic :acquire cache.value
    address == C_NULL || return address
    return @atomic :release cache.value = look_up()::Ptr{Cvoid}
end

struct LibraryNotFound <: Exception
    attempts::Vector{String}
end

function Base.showerror(io::IO, failure::LibraryNotFound)
    println(io, "Unisono's C library could not be loaded. It was looked for")
    foreach(attempt -> println(io, "  ", attempt), failure.attempts)
    print(io, "Build it with `cargo build --release`, and set UNISONO_LIBRARY to the path of $FILE_NAME.")
end

"Where to look, in order. A library that the user has named is never replaced by another."
function candidates()
    named = get(ENV, "UNISONO_LIBRARY", "")
    isempty(named) || return ["at UNISONO_LIBRARY" => abspath(named)]
    checkout = dirname(pkgdir(@__MODULE__))
    built = joinpath(checkout, "target", "release", FILE_NAME)
    return ["in the checkout" => built, "on the loader's path" => FILE_NAME]
end

function open_library(candidates)
    attempts = String[]
    for (place, path) in candidates
        problem = "there is no such file"
        if !isabspath(path) || isfile(path)
            try
                handle = Libdl.dlopen(path)
                Libdl.dlsym(handle, :unisonoGetVersion; throw_error=false) === nothing || return handle
                Libdl.dlclose(handle)
                problem = "it is not Unisono's, since it lacks unisonoGetVersion"
            catch failure
                failure isa ErrorException || rethrow()
                problem = replace(failure.msg, '\n' => ": ")
            end
        end
        push!(attempts, "$place, as $path: $problem")
    end
    throw(LibraryNotFound(attempts))
end

const LIBRARY = CachedAddress()

library() = cached(() -> open_library(candidates()), LIBRARY)

@noinline function_address(name::Symbol) = Libdl.dlsym(library(), name)
