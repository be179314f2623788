/* What the process holds, as the C library, the kernel and the soft GPU count it. */
#include <dirent.h>
#include <malloc.h>
#include <softgpu.h>

struct usage { long long heap_bytes, descriptors, objects, video_bytes, system_bytes; };

static long long counter(const char *name)
{
    return ((uint64_t(*)(const char *))softgpu_find("softgpu_counter"))(name);
}

static struct usage usage(void)
{
    struct mallinfo2 heap = mallinfo2();
    struct usage now = {heap.uordblks + heap.hblkhd, 0, counter("objects"), counter("video_bytes"),
                        counter("system_bytes")};
    DIR *descriptors = opendir("/proc/self/fd");
    while (readdir(descriptors)) now.descriptors++;
    closedir(descriptors);
    return now;
}

/* Prints what has been added since `before`. A leak of one word a turn would exceed the heap's slack. */
static void print_growth(struct usage before)
{
    struct usage now = usage();
    truth("heap_is_flat", now.heap_bytes - before.heap_bytes < 512 * (long long)KIB);
    number("more_descriptors", now.descriptors - before.descriptors);
    number("more_objects", now.objects - before.objects);
    number("more_gpu_bytes", now.video_bytes + now.system_bytes - before.video_bytes - before.system_bytes);
}
