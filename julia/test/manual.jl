const MANUAL = joinpath(CHECKOUT, "docs", "julia.md")

if is_there(MANUAL)
    manual = read(MANUAL, String)
    launched, others... = [only(block) for block in eachmatch(r"^```julia\n(.*?)^```"ms, manual)]

    @testset "the first example runs under the launcher" begin
        launcher = joinpath(dirname(LIBRARY), "unisono")
        program = julia(`-e $launched`)
        is_there(launcher) && test_success(only(run_all([`$launcher run --ranks 3 -- $program`])))
    end

    @testset "example $index runs" for (index, example) in enumerate(others)
        @test !(outcome(() -> include_string(Module(), example)) isa Exception)
    end

    @testset "every public name is in it" begin
        @test isempty(filter(name -> !occursin(String(name), manual), names(Unisono)))
    end
end

@test isempty(Test.detect_ambiguities(Unisono; recursive=true))
