# Runs the topics that are given as arguments, or else all.

# Most of this code runs once, so optimising it would take most of the time.
Base.Experimental.@optlevel 0

using Test

# Ranks as threads each need one.
if Threads.nthreads() < 4
    project = Base.active_project()
    again = run(ignorestatus(`$(Base.julia_cmd()) --threads=4 --project=$project $(@__FILE__) $ARGS`))
    # A process that a signal has ended has the exit code 0.
    exit(success(again) ? 0 : 1)
end

ENV["UNISONO_INTERFACE"] = "lo"
ENV["UNISONO_DEVICE"] = "cpu"
ENV["UNISONO_TIMEOUT"] = "30s"

using Unisono
using Unisono: Allgather!, Allgatherv!, Allreduce!, Alltoall!, Alltoallv!, Barrier, Broadcast!, Gather!,
    Recv!, Reduce!, ReduceScatter!, ReduceScatterv!, Scatter!, Send, abort, avg, destroy, group, rank, shrink
using Unisono.LibUnisono

include("support.jl")

const TOPICS = [
    "loading", "c_api", "collectives", "elements", "buffers", "devices", "groups", "communicators",
    "threads", "failures", "processes", "extensions", "manual",
]

@testset "Unisono" verbose = true begin
    @testset "$topic" for topic in (isempty(ARGS) ? TOPICS : ARGS)
        include("$topic.jl")
    end
end
