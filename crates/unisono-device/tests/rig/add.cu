struct Argument {
    unsigned* words;
    // If not null, the kernel first waits for this word to be set.
    const volatile unsigned* flag;
    unsigned count;
    unsigned amount;
};

__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Adds `amount` to each word, unless the flag stays clear for five seconds.
extern "C" __global__ void add(Argument argument) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    const unsigned long long start = nanoseconds();
    while (argument.flag && !*argument.flag) {
        if (nanoseconds() - start > 5000000000ull) return;
    }
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < argument.count) argument.words[index] += argument.amount;
}
