# The library's groups belong to a thread, but a task that yields may move to another thread, or let
# another task onto its own. So a task's calls are only noted, and at the end of its group they are
# all made in one stretch that cannot yield.

struct Group
    "Each is a C function and its arguments, which are kept alive here."
    calls::Vector{Tuple{Function,Tuple}}
    "Functions to run when the group is over, whether or not it was issued."
    epilogues::Vector{Function}
end

const GROUP_KEY = :unisono_group

open_group() = get(task_local_storage(), GROUP_KEY, nothing)::Union{Group,Nothing}

"What the C function gets for `argument`. It is valid while `argument` is preserved."
lower(argument) = argument

"Calls a C function, unless that is left to the end of this task's group."
@inline function submit(c_function::F, arguments::Vararg{Any,N}) where {F,N}
    pending = open_group()
    GC.@preserve arguments begin
        # Also in a group, so that a wrong argument is refused where it was given.
        lowered = map(lower, arguments)
        if pending !== nothing
            push!(pending.calls, (c_function, arguments))
        elseif any(map(may_wait_for_thread, arguments))
            handing_over_event_loop(() -> checked(c_function(lowered...)))
        else
            checked(c_function(lowered...))
        end
    end
    return nothing
end

"Runs `epilogue` once the calls so far have been made, or dropped."
function afterwards(epilogue)
    pending = open_group()
    pending === nothing ? epilogue() : push!(pending.epilogues, epilogue)
    return nothing
end

"""
    group(f)

Runs `f`, issues together all the calls that it has made, on any communicators, and returns its value.
Use it for sends and receives that depend on each other, and to drive several ranks from one task.

Buffers are read and written, and new communicators become usable, at the end of the outermost group.
If `f` throws, none of its calls is issued. A group belongs to its task: `f` may yield, and the tasks
that it starts are outside the group.

```julia
Unisono.group() do
    Unisono.Send(outgoing, comm; dest=next)
    Unisono.Recv!(incoming, comm; source=previous)
end
```
"""
function group(f)
    outer = open_group()
    outer === nothing || return nested(f, outer)
    pending = Group([], [])
    value = try
        result = task_local_storage(f, GROUP_KEY, pending)
        issue(pending.calls)
        result
    catch
        # The first failure is the one to report.
        run_epilogues(pending)
        rethrow()
    end
    failure = run_epilogues(pending)
    return failure === nothing ? value : throw(failure)
end

function nested(f, outer::Group)
    before = length(outer.calls)
    try
        return f()
    catch
        resize!(outer.calls, before)
        rethrow()
    end
end

"Runs them all, and returns the first failure, if any."
function run_epilogues(pending::Group)
    first_failure = nothing
    for epilogue in pending.epilogues
        try
            epilogue()
        catch failure
            failure isa UnisonoError || rethrow()
            first_failure === nothing && (first_failure = failure)
        end
    end
    return first_failure
end

function issue(calls)
    isempty(calls) && return
    GC.@preserve calls begin
        # Lowering runs other packages' code, which may yield or throw.
        lowered = Tuple{Function,Tuple}[(c_function, map(lower, arguments)) for (c_function, arguments) in calls]
        if any(((_, arguments),) -> any(may_wait_for_thread, arguments), calls)
            handing_over_event_loop(() -> call_as_group(lowered))
        else
            call_as_group(lowered)
        end
    end
end

function call_as_group(calls)
    undisturbed() do
        checked(ncclGroupStart())
        # If one fails, ncclGroupEnd issues nothing and gives the reason.
        for (c_function, arguments) in calls
            c_function(arguments...)
        end
        checked(ncclGroupEnd())
    end
end

# An interrupt would leave the thread's group open, and a finalizer's calls would land in it.
function undisturbed(f)
    disable_sigint() do
        GC.enable_finalizers(false)
        try
            f()
        finally
            GC.enable_finalizers(true)
        end
    end
end
