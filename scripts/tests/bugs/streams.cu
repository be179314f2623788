#include <cuda.h>
#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cases.h"

__global__ void produce(int *data, int value) { data[THREAD] = value; }
__global__ void consume(const int *data, int *out) { out[THREAD] = data[THREAD]; }

// The race is there however long ago the first side ended.
static void let_it_end() { usleep(20000); }

CASE(no_event)
{
    int *data = zeros(32), *out = zeros(32);
    cudaStream_t first = stream(), second = stream();
    produce<<<1, 32, 0, first>>>(data, 1); // no_event: stream-race
    cudaEvent_t done = recorded(first);
    let_it_end();
    if (!BUG)
        cudaStreamWaitEvent(second, done);
    consume<<<1, 32, 0, second>>>(data, out); // no_event: stream-race
}

CASE(early_event)
{
    int *data = zeros(32), *out = zeros(32);
    cudaStream_t first = stream(), second = stream();
    cudaEvent_t before = recorded(first);
    produce<<<1, 32, 0, first>>>(data, 1); // early_event: stream-race
    cudaStreamWaitEvent(second, BUG ? before : recorded(first));
    consume<<<1, 32, 0, second>>>(data, out); // early_event: stream-race
}

// The middle stream does nothing, and its wait is met before it is asked for.
CASE(through_idle_stream)
{
    int *data = zeros(32), *out = zeros(32);
    cudaStream_t first = stream(), middle = stream(), last = stream();
    produce<<<1, 32, 0, first>>>(data, 1); // through_idle_stream: stream-race
    cudaEvent_t done = recorded(first);
    let_it_end();
    if (!BUG)
        cudaStreamWaitEvent(middle, done);
    cudaStreamWaitEvent(last, recorded(middle));
    consume<<<1, 32, 0, last>>>(data, out); // through_idle_stream: stream-race
}

CASE(wrong_stream_awaited)
{
    int *data = zeros(32), *out = zeros(32);
    cudaStream_t first = stream(), second = stream();
    produce<<<1, 32, 0, first>>>(data, 1); // wrong_stream_awaited: stream-race
    while (cudaStreamQuery(BUG ? second : first) == cudaErrorNotReady) {}
    consume<<<1, 32, 0, second>>>(data, out); // wrong_stream_awaited: stream-race
}

CASE(default_stream)
{
    int *data = zeros(32), *out = zeros(32);
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, BUG ? cudaStreamNonBlocking : cudaStreamDefault);
    cudaMemset(data, 1, 128); // default_stream: stream-race
    let_it_end();
    consume<<<1, 32, 0, other>>>(data, out); // default_stream: stream-race
}

CASE(overwritten_input)
{
    int *data = zeros(32), *out = zeros(32), *next = pinned(32);
    cudaStream_t compute = stream(), upload = stream();
    consume<<<1, 32, 0, compute>>>(data, out); // overwritten_input: stream-race
    if (!BUG)
        cudaEventSynchronize(recorded(compute));
    cudaMemcpyAsync(data, next, 128, cudaMemcpyHostToDevice, upload); // overwritten_input: stream-race
}

CASE(early_download)
{
    int *data = zeros(32), to[32];
    cudaStream_t compute = stream();
    produce<<<1, 32, 0, compute>>>(data, 1); // early_download: stream-race
    if (!BUG)
        cudaStreamSynchronize(compute);
    cudaMemcpy(to, data, sizeof to, cudaMemcpyDeviceToHost); // early_download: stream-race
}

CASE(overlapping_chunks)
{
    int *data = zeros(64);
    produce<<<1, 32, 0, stream()>>>(data, 1); // overlapping_chunks: stream-race
    produce<<<1, 32, 0, stream()>>>(data + 32 - BUG, 2); // overlapping_chunks: stream-race
}

CASE(interleaved_rows)
{
    char *data = zeros<char>(1024);
    cudaMemset2DAsync(data, 64, 1, 32 + BUG, 8, stream()); // interleaved_rows: stream-race
    cudaMemset2DAsync(data + 32, 64, 2, 32, 8, stream()); // interleaved_rows: stream-race
}

__global__ void strided(int *data) { data[2 * THREAD] = 1; } // between_strides: stream-race
CASE(between_strides)
{
    int *data = zeros(64);
    strided<<<1, 32, 0, stream()>>>(data);
    cudaMemsetAsync(data + 9 + BUG, 0, sizeof(int), stream()); // between_strides: stream-race
}

__global__ void node_a(int *data) { data[THREAD] = 1; } // missing_edge: stream-race
__global__ void node_b(int *data) { data[32 + THREAD] = data[THREAD]; } // missing_edge: stream-race
CASE(missing_edge)
{
    int *data = zeros(64);
    void *arguments[] = {&data};
    cudaGraph_t graph;
    cudaGraphNode_t a, b;
    cudaGraphExec_t executable;
    cudaKernelNodeParams first = {(void *)node_a, 1, 32, 0, arguments}, second = first;
    second.func = (void *)node_b;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&a, graph, nullptr, 0, &first);
    cudaGraphAddKernelNode(&b, graph, &a, !BUG, &second);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphLaunch(executable, stream());
    cudaGraphLaunch(executable, stream());
}

CASE(value_wait)
{
    int *data = zeros(32), *out = zeros(32), *flag = zeros(1);
    cudaStream_t first = stream(), second = stream();
    auto call = [](const char *name, cudaStream_t on, int *word) {
        CUresult (*function)(CUstream, int *, cuuint32_t, unsigned);
        cudaGetDriverEntryPointByVersion(name, (void **)&function, 12000, cudaEnableDefault);
        function(on, word, 1, 0);
    };
    if (!BUG)
        call("cuStreamWaitValue32", second, flag);
    consume<<<1, 32, 0, second>>>(data, out); // value_wait: stream-race
    produce<<<1, 32, 0, first>>>(data, 1); // value_wait: stream-race
    call("cuStreamWriteValue32", first, flag);
}

__global__ void raise_flag(volatile int *flag) { *flag = 1; }
__global__ void await_flag(volatile int *flag) { while (!*flag) {} }
CASE(flag_between_kernels)
{
    int *data = zeros(32), *out = zeros(32), *flag = zeros(1);
    cudaStream_t first = stream(), second = stream();
    produce<<<1, 32, 0, first>>>(data, 1); // flag_between_kernels: stream-race
    raise_flag<<<1, 1, 0, first>>>(flag);
    if (!BUG)
        await_flag<<<1, 1, 0, second>>>(flag);
    consume<<<1, 32, 0, second>>>(data, out); // flag_between_kernels: stream-race
}

CASE(other_thread)
{
    int *data = zeros(32), *out = zeros(32);
    std::thread([=] {
        produce<<<1, 32, 0, cudaStreamPerThread>>>(data, 1); // other_thread: stream-race
        if (!BUG)
            cudaStreamSynchronize(cudaStreamPerThread);
        consume<<<1, 32, 0, stream()>>>(data, out); // other_thread: stream-race
    }).join();
}

CASE(reused_source)
{
    int *source = pinned(32), *data = zeros(32);
    cudaStream_t upload = stream();
    cudaMemcpyAsync(data, source, 128, cudaMemcpyHostToDevice, upload); // reused_source: host-race
    let_it_end();
    if (!BUG)
        cudaStreamSynchronize(upload);
    source[3] = 1; // reused_source: host-race
}

// The two halves share a page.
CASE(double_buffer)
{
    int *source = pinned(64), *data = zeros(64);
    cudaStream_t upload = stream();
    cudaMemcpyAsync(data, source, 128, cudaMemcpyHostToDevice, upload); // double_buffer: host-race
    printf("%d\n", source[0]);
    source[BUG ? 31 : 32] = 1; // double_buffer: host-race
}

CASE(early_result)
{
    int *result = pinned(32), *data = zeros(32);
    cudaMemcpyAsync(result, data, 128, cudaMemcpyDeviceToHost); // early_result: host-race
    if (!BUG)
        cudaEventSynchronize(recorded(0));
    printf("%d\n", result[5]); // early_result: host-race
}

CASE(managed_result)
{
    int *data = managed(32);
    produce<<<1, 32>>>(data, 1); // managed_result: host-race
    if (!BUG)
        cudaDeviceSynchronize();
    printf("%d\n", data[5]); // managed_result: host-race
}

// The call must succeed, though part of its page is in flight.
CASE(file_into_source)
{
    char *source = pinned<char>(256), *data = zeros<char>(128);
    int file = open("/dev/zero", O_RDONLY);
    cudaMemcpyAsync(data, source, 128, cudaMemcpyHostToDevice); // file_into_source: host-race
    if (read(file, source + (BUG ? 64 : 128), 128) != 128) // file_into_source: host-race
        abort();
}

// Most of the signals arrive in the middle of the driver's calls, and their handler makes a system call.
CASE(signal_handler)
{
    static volatile int count, file = open("/dev/null", O_WRONLY);
    char *source = pinned<char>(256), *data = zeros<char>(128);
    signal(SIGALRM, [](int) { count = count + write(file, "", 1); });
    itimerval often = {{0, 1000}, {0, 1000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    do
        cudaMemcpyAsync(data, source, 128, cudaMemcpyHostToDevice); // signal_handler: host-race
    while (count < 30);
    source[BUG ? 0 : 128] = 1; // signal_handler: host-race
}

// The driver's threads start while every signal is blocked, as in a server that has a thread for those.
CASE(blocked_signals)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int *source = pinned(64), *data = zeros(32);
    cudaStream_t upload = stream();
    cudaMemcpyAsync(data, source, 128, cudaMemcpyHostToDevice, upload); // blocked_signals: host-race
    auto overwrite = [](void *word) { *(int *)word = 1; }; // blocked_signals: host-race
    cudaLaunchHostFunc(stream(), overwrite, source + (BUG ? 0 : 32));
    let_it_end();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

CASE(host_function)
{
    int *result = pinned(32), *data = zeros(32);
    cudaStream_t download = stream();
    cudaMemcpyAsync(result, data, 128, cudaMemcpyDeviceToHost, download); // host_function: host-race
    static auto print = [](void *result) { printf("%d\n", *(int *)result); }; // host_function: host-race
    BUG ? print(result) : (void)cudaLaunchHostFunc(download, print, result);
    cudaMemcpyAsync(result, data, 128, cudaMemcpyDeviceToHost, download);
}

__global__ void publish(int *data, volatile int *flag)
{
    *data = 5; // polled_flag: host-race
    __threadfence_system();
    if (flag)
        *flag = 1;
}
CASE(polled_flag)
{
    int *data = pinned(1), *flag = pinned(1);
    publish<<<1, 1>>>(data, BUG ? nullptr : flag);
    while (!BUG && !*(volatile int *)flag) {}
    printf("%d\n", *data); // polled_flag: host-race
}
