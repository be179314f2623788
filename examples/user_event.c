/* Queues GPU work before its input exists, and releases it from another thread.
 *
 *   cc user_event.c $(pkg-config --cflags --libs ferrule) -I$CUDA_HOME/include -pthread
 *   ferrule run -- ./a.out
 */
#include <ferrule.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call)                                            \
    do {                                                       \
        CUresult status = (call);                              \
        if (status != CUDA_SUCCESS) {                          \
            fprintf(stderr, "%s failed: %d\n", #call, status); \
            exit(1);                                           \
        }                                                      \
    } while (0)

enum { SIZE = 64 };

static FerruleUserEvent input_ready;
static char *input, *output;

/* This thread needs no context. */
static void *produce(void *text)
{
    strcpy(input, text);
    CHECK(ferruleUserEventSignal(input_ready));
    return NULL;
}

int main(void)
{
    CUcontext context;
    CUstream stream;
    CUdeviceptr on_gpu;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuMemAllocHost((void **)&input, SIZE));
    CHECK(cuMemAllocHost((void **)&output, SIZE));
    CHECK(cuMemAlloc(&on_gpu, SIZE));
    CHECK(ferruleUserEventCreate(&input_ready));

    /* None of this runs yet. */
    CHECK(ferruleStreamWaitUserEvent(stream, input_ready));
    CHECK(cuMemcpyHtoDAsync(on_gpu, input, SIZE, stream));
    CHECK(cuMemcpyDtoHAsync(output, on_gpu, SIZE, stream));

    pthread_t producer;
    pthread_create(&producer, NULL, produce, "there and back again");
    CHECK(cuStreamSynchronize(stream));
    pthread_join(producer, NULL);
    printf("output = %s\n", output);

    CHECK(ferruleUserEventDestroy(input_ready));
    return 0;
}
