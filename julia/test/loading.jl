@testset "versions" begin
    @test Unisono.is_available()
    @test Unisono.version() == pkgversion(Unisono)
    @test Unisono.nccl_version() == VersionNumber(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH)
end

@testset "where the library is looked for" begin
    places(named) = last.(withenv(LibUnisono.candidates, "UNISONO_LIBRARY" => named))
    @test places("some.so") == [abspath("some.so")]
    @test places(nothing) == places("") ==
          [joinpath(CHECKOUT, "target", "release", "libunisono_nccl.so"), "libunisono_nccl.so"]

    missing_file, other_library = joinpath(@__DIR__, "none.so"), Libdl.dlpath("libm.so.6")
    wrong = ["a" => missing_file, "b" => @__FILE__, "c" => other_library, "d" => "libunisono_none.so"]
    @test Libdl.dlpath(LibUnisono.open_library([wrong; "e" => LIBRARY])) == LIBRARY
    lines = split(sprint(showerror, outcome(() -> LibUnisono.open_library(wrong))), '\n')
    @test lines[2] == "  a, as $missing_file: there is no such file"
    @test contains(lines[3], "invalid ELF header")
    @test contains(lines[4], "it is not Unisono's")
    @test contains(lines[5], "d, as libunisono_none.so: could not load")
    @test contains(lines[6], "UNISONO_LIBRARY")
end

@testset "the package loads without it, and finds it later" begin
    program = """
        using Unisono
        ENV["UNISONO_LIBRARY"] = "none.so"
        @assert !Unisono.is_available()
        try UniqueID() catch failure; showerror(stdout, failure) end
        delete!(ENV, "UNISONO_LIBRARY")
        @assert Unisono.is_available()
        """
    search_path = dirname(LIBRARY) * ":" * get(ENV, "LD_LIBRARY_PATH", "")
    run = only(run_all([addenv(julia(`-e $program`), "LD_LIBRARY_PATH" => rstrip(search_path, ':'))]))
    test_success(run)
    @test contains(run.output, "at UNISONO_LIBRARY, as $(abspath("none.so")): there is no such file")
end
