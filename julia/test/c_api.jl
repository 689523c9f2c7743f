const HEADERS = joinpath(CHECKOUT, "crates", "unisono-nccl", "include")

"The Julia type of a C type, such as `const int *`."
function julia_type(text)
    basic = Dict("int" => Cint, "unsigned int" => Cuint, "size_t" => Csize_t, "uint64_t" => UInt64,
        "char" => Cchar, "void" => Cvoid)
    name = strip(replace(text, "const" => "", "*" => ""))
    type = get(() -> getglobal(LibUnisono, Symbol(name)), basic, name)
    for _ in 1:count('*', text)
        type = Ptr{type}
    end
    return type
end

@testset "the functions are the headers'" begin
    if is_there(HEADERS)
        text = join(read.(readdir(HEADERS; join=true), String))
        declared = Dict{Symbol,Vector{DataType}}()
        for (result, name, list) in eachmatch(r"^(\w[\w ]*[ *])(\w+)\(([^)]*)\);"m, text)
            parameters = list == "void" ? [] : replace.(split(list, ','), r"\w+$" => "")
            declared[Symbol(name)] = [julia_type(type) for type in [result; parameters]]
        end
        @test isempty(symdiff(declared, LibUnisono.SIGNATURES))
        @test all(name -> Libdl.dlsym(LibUnisono.library(), name) != C_NULL, keys(declared))
    end
end

@testset "the constants and layouts are the C compiler's" begin
    facts = Pair{String,Int}[]
    for name in names(LibUnisono)
        value = getglobal(LibUnisono, name)
        value isa Union{Integer,Enum} && push!(facts, "$name" => Int(value))
        value isa DataType && push!(facts, "sizeof($name)" => sizeof(value))
        value isa DataType && for (index, field) in enumerate(fieldnames(value))
            push!(facts, "offsetof($name, $field)" => fieldoffset(value, index))
        end
    end
    @test length(facts) > 100
    if is_there(HEADERS) && is_there(Sys.which("cc"), "cc")
        program = "#include <unisono.h>\n" * join("_Static_assert($fact == $value, \"\");\n" for (fact, value) in facts)
        compile = `cc -fsyntax-only -I $HEADERS -x c -`
        @test success(pipeline(compile; stdin=IOBuffer(program), stderr))
    end
end

@testset "raw calls take a Communicator, and return their codes" begin
    with_ranks(2) do comms
        data, operators = [[1.0, 2.0], [10.0, 20.0]], [Ref{ncclRedOp_t}() for _ in comms]
        for (comm, op, scalar) in zip(comms, operators, (2.0, 3.0))
            @test ncclRedOpCreatePreMulSum(op, Ref(scalar), ncclFloat64, ncclScalarHostImmediate, comm) == ncclSuccess
        end
        ncclGroupStart()
        for (comm, op, own) in zip(comms, operators, data)
            ncclAllReduceConfig(own, own, 2, ncclFloat64, op[], comm, C_NULL, Ref(ncclCollConfig_t()))
        end
        @test ncclGroupEnd() == ncclSuccess
        @test data == [[32, 64], [32, 64]]
    end
    @test ncclGroupEnd() == ncclInvalidUsage

    handle = Ref{ncclComm_t}()
    @test ncclCommInitRankConfig(handle, 1, UniqueID(), 0, Ref(ncclConfig_t(blocking=0))) == ncclInProgress
    @test ncclCommAbort(handle[]) == ncclSuccess
end
