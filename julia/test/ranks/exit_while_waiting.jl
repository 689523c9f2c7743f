# Exits while another thread waits in a call that will never be matched.

using Unisono

alone, comms = Communicator(1, 0), Communicators(fill(:cpu, 2))
Unisono.Barrier(alone)
waiting = Threads.@spawn Unisono.Barrier(comms[1])
Libc.systemsleep(1)
@assert istaskstarted(waiting) && !istaskdone(waiting)
