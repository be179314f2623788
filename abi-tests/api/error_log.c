/* cuLogs*, and the core dump attributes. The drivers word their messages differently. */
// test: no-seeds no work is submitted
#include "case.h"

/* NVIDIA's driver may write a notice past the size that it is given. */
static char dumped[32768];
static size_t bytes;

static CUresult dump(CUlogIterator *position, size_t room)
{
    memset(dumped, 0, sizeof dumped), bytes = room;
    return cuLogsDumpToMemory(position, dumped, &bytes, 0);
}

CASE(dumps)
{
    CUlogIterator position;
    result("before_init", cuLogsCurrent(&position, 0));
    start();
    MUST(cuLogsCurrent(&position, 0));
    NUMBER("empty", dump(&position, 1000), bytes);
    cuMemFree(0x80);
    TRUTH("names_call_and_error", dump(&position, 1000), strstr(dumped, "cuMemFree_v2") && strstr(dumped, "CUDA_ERROR_INVALID_VALUE"));
    truth("is_whole_lines", bytes == strlen(dumped) && dumped[bytes - 1] == '\n' && strstr(dumped, "][CUDA][E] "));
    truth("explains", strstr(dumped, "cannot free 0x80") != NULL);
    NUMBER("advances", dump(&position, 1000), bytes);

    CUstream stream = new_stream(0);
    word *gate = close_gate(stream);
    cuStreamQuery(stream);
    NUMBER("polling_is_no_error", dump(&position, 1000), bytes);
    open_gate(gate);

    result("too_small", dump(NULL, 10));
    number("too_small_size", bytes);
    result("from_the_future", dump(&(CUlogIterator){position + 1000}, 1000));
    for (int i = 0; i < 500; i++) cuMemFree(0x80);
    cuStreamCreate(NULL, 0);
    TRUTH("overrun_has_a_notice", dump(&position, 25600), *dumped != '[' && strstr(dumped, "missing"));
    TRUTH("short_has_the_latest", dump(NULL, 300), *dumped != '[' && strstr(dumped, "cuStreamCreate"));

    const char *path = temporary_file("", 0);
    MUST(cuLogsDumpToFile(NULL, path, 0));
    static char in_file[sizeof dumped];
    TRUTH("file", dump(NULL, 25600), fread(in_file, 1, sizeof in_file, fopen(path, "r")) && !strcmp(in_file, dumped));
    result("file_in_no_folder", cuLogsDumpToFile(NULL, "/dev/null/log", 0));
}

static void count(void *calls, CUlogLevel level, char *message, size_t length)
{
    CUlogIterator position;
    *(int *)calls += level == CU_LOG_LEVEL_ERROR && length == strlen(message) && strstr(message, "cuMemFree_v2") &&
                     !strchr(message, '\n') && !cuLogsCurrent(&position, 0);
}

CASE(callbacks)
{
    int calls = 0;
    CUlogsCallbackHandle handle;
    start();
    cuMemFree(0x80);
    MUST(cuLogsRegisterCallback(count, &calls, &handle));
    cuMemFree(0x80), cuMemFree(0x80);
    number("while_registered", calls);
    MUST(cuLogsUnregisterCallback(handle));
    cuMemFree(0x80);
    number("afterwards", calls);
}

static void *fail_often(void *unused)
{
    for (int i = 0; i < 20; i++) cuMemFree(0x80);
    return NULL;
}

static void count_atomically(void *calls, CUlogLevel level, char *message, size_t length)
{
    __atomic_fetch_add((int *)calls, strstr(message, "cuMemFree_v2") != NULL, __ATOMIC_RELAXED);
}

CASE(threads)
{
    int calls = 0;
    pthread_t other;
    start();
    MUST(cuLogsRegisterCallback(count_atomically, &calls, NULL));
    pthread_create(&other, NULL, fail_often, NULL);
    fail_often(NULL);
    pthread_join(other, NULL);
    number("each_once", calls);
}

#define SET(name, type, value) MUST(cuCoredumpSetAttribute(CU_COREDUMP_##name, &(type){value}, &(size_t){sizeof(type)}))
#define GET(label, function, name, type)                                                  \
    do {                                                                                  \
        type value = 77;                                                                  \
        NUMBER(label, function(CU_COREDUMP_##name, &value, &(size_t){sizeof value}), value); \
    } while (0)

CASE(core_dumps)
{
    start();
    GET("enabled", cuCoredumpGetAttribute, ENABLE_ON_EXCEPTION, char);
    SET(ENABLE_ON_EXCEPTION, char, 1);
    GET("turned_on", cuCoredumpGetAttribute, ENABLE_ON_EXCEPTION, char);
    GET("aborts", cuCoredumpGetAttribute, TRIGGER_HOST, char);
    GET("wrong_size", cuCoredumpGetAttribute, TRIGGER_HOST, int);
    GET("only_global", cuCoredumpGetAttribute, ENABLE_USER_TRIGGER, char);
    SET(LIGHTWEIGHT, char, 1);
    SET(TRIGGER_HOST, char, 0);
    GET("flags", cuCoredumpGetAttribute, GENERATION_FLAGS, int);
    GET("global_flags", cuCoredumpGetAttributeGlobal, GENERATION_FLAGS, int);
    SET(GENERATION_FLAGS, int, 0);
    GET("lightweight", cuCoredumpGetAttribute, LIGHTWEIGHT, char);

    NUMBER("path_size", cuCoredumpGetAttribute(CU_COREDUMP_FILE, NULL, &bytes), bytes);
    MUST(cuCoredumpSetAttribute(CU_COREDUMP_FILE, "a dump", &(size_t){7}));
    TEXT("path", cuCoredumpGetAttribute(CU_COREDUMP_FILE, dumped, &bytes), dumped);
    result("no_room", cuCoredumpGetAttribute(CU_COREDUMP_FILE, dumped, &(size_t){3}));
    result("long_path", cuCoredumpSetAttribute(CU_COREDUMP_FILE, dumped, &(size_t){2000}));
}
