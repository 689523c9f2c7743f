program(name) = joinpath(@__DIR__, "ranks", name)

@testset "ranks go on after one is killed" begin
    runs = mktempdir() do folder
        variables = ("UNISONO_RANKS" => "3", "UNISONO_FILE" => joinpath(folder, "id"))
        run_all([addenv(julia(`$(program("survive.jl"))`), "UNISONO_RANK" => "$own", variables...) for own in 0:2])
    end
    foreach(test_success, runs[1:2])
    @test runs[3].process.termsignal == Base.SIGKILL
end

@testset "ranks that sleep, with the main thread among them" begin
    threads = VERSION >= v"1.12" ? "3,0" : "3"
    test_success(only(run_all([julia(`--threads=$threads $(program("take_turns_sleeping.jl"))`)])))
end

@testset "exit does not wait for a call" begin
    command = addenv(julia(`--threads=2 $(program("exit_while_waiting.jl"))`), "UNISONO_TIMEOUT" => "10m")
    test_success(only(run_all([command]; seconds=60)))
end
