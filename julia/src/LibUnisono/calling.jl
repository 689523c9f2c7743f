# A collection waits for every thread that runs Julia, and a plain ccall counts as that. A rank that
# waited in one for a rank that wants to collect would deadlock, so every call is marked as safe.

function gc_safe_call(address, arguments, result)
    call = :($(Expr(:$, address))($(arguments...))::$result)
    VERSION >= v"1.12" && return :(@ccall gc_safe = true $call)
    return quote
        state = @ccall jl_gc_safe_enter()::Int8
        outcome = @ccall $call
        @ccall jl_gc_safe_leave(state::Int8)::Cvoid
        outcome
    end
end

"The C types of each function's result and parameters."
const SIGNATURES = Dict{Symbol,Vector{DataType}}()

function binding(prototype::Expr)
    call, result = Meta.isexpr(prototype, :(::)) ? prototype.args : (prototype, :ncclResult_t)
    name, parameters... = call.args
    arguments = [parameter.args[1] for parameter in parameters]
    types = [parameter.args[2] for parameter in parameters]
    cache = Symbol("ADDRESS_OF_", name)
    # Conversions may allocate, so they come before the safe region.
    converted(conversion) = [:($it = $conversion($type, $it)) for (it, type) in zip(arguments, types)]
    return quote
        const $cache = CachedAddress()
        SIGNATURES[$(QuoteNode(name))] = [$result, $(types...)]
        function $name($(arguments...))
            address = cached(() -> function_address($(QuoteNode(name))), $cache)
            $(converted(Base.cconvert)...)
            GC.@preserve $(arguments...) let $(converted(Base.unsafe_convert)...)
                $(gc_safe_call(:address, parameters, result))
            end
        end
    end
end

"Defines a function for each prototype in a block. Results are `ncclResult_t` unless they are given."
macro bind(block)
    return esc(Expr(:block, (binding(line) for line in block.args if line isa Expr)...))
end
