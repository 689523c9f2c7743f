import Libdl

const CHECKOUT = dirname(pkgdir(Unisono))
const LIBRARY = Libdl.dlpath(LibUnisono.library())

"Runs `f` on the communicators of a job in this process."
with_ranks(@nospecialize(f), count) = Communicators(f, fill(:cpu, count))

"Runs `f(comm)` for all ranks in one group, and gives the results in rank order."
function together(@nospecialize(f), comms)
    results = []
    group(() -> foreach(comm -> push!(results, f(comm)), comms))
    return results
end

"Runs `f(item)` on a thread for each item. Gives the results, or what was thrown."
function on_threads(@nospecialize(f), items)
    results = Vector{Any}(undef, length(items))
    Threads.@threads :static for index in eachindex(items)
        results[index] = outcome(() -> f(items[index]))
    end
    return results
end

function outcome(@nospecialize(f))
    try
        return f()
    catch failure
        return failure
    end
end

"Tests that `expression` throws a `type` whose message has `text`."
macro test_refused(type, text, expression)
    return quote
        failure = try
            $(esc(expression))
        catch thrown
            thrown
        end
        test_failure(failure, $(esc(type)), $(esc(text)))
    end
end

@noinline function test_failure(@nospecialize(failure), @nospecialize(type), @nospecialize(text))
    @test failure isa type
    failure isa Exception && @test occursin(text, sprint(showerror, failure))
end

"Whether `path` is there. If not, that is a skipped test, or in CI a failed one."
function is_there(path, name=path)
    found = path !== nothing && ispath(path)
    found || println(stderr, "skipped, because $name is missing")
    found || @test ispath(something(path, "")) skip = get(ENV, "CI", "") != "true"
    return found
end

function julia(arguments::Cmd)
    return `$(Base.julia_cmd()) --startup-file=no --optimize=0 --project=$(Base.active_project()) $arguments`
end

"Runs commands at the same time. Gives each one's process, and all that it has printed."
function run_all(commands; seconds=120)
    mktempdir() do folder
        logs = [joinpath(folder, "$index") for index in eachindex(commands)]
        processes = map(commands, logs) do command, log
            open(io -> run(pipeline(command; stdout=io, stderr=io); wait=false), log, "w")
        end
        timedwait(() -> all(process_exited, processes), seconds)
        foreach(process -> kill(process, Base.SIGKILL), processes)
        return [(; process, output=(wait(process); read(log, String))) for (process, log) in zip(processes, logs)]
    end
end

function test_success(run)
    @test success(run.process)
    success(run.process) || println(run.output)
end
