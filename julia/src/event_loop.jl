# Julia's timers and I/O are served by one idle thread: the main one or, in a threaded region, whichever
# took over last. When that thread leaves to wait in a call, none is woken in its place. If the rank that
# it waits for is in this process, and sleeps or prints, both are stuck until the timeout.

"Runs `f`, which may block this thread, and has another thread serve the event loop meanwhile."
function handing_over_event_loop(f)
    is_main = Threads.threadid() == 1
    is_main && @ccall jl_enter_threaded_region()::Cvoid
    try
        (@ccall jl_in_threaded_region()::Cint) == 0 || @ccall jl_wakeup_thread(ALL_THREADS::Int16)::Cvoid
        return f()
    finally
        is_main && @ccall jl_exit_threaded_region()::Cvoid
    end
end

const ALL_THREADS = Int16(-1)

"Whether a call with this argument may wait for another thread. Only those pay for waking one."
may_wait_for_thread(argument) = false
