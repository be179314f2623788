/* Each way to have no usable GPU gives an error code and a line that says what to do. The driver is
 * told to use hardware, and this program stands between it and the soft GPU. */
// test: ferrule-only the messages are Ferrule's own
// test: soft-only it stands in for the device nodes
// test: no-seeds no work is submitted
// test: flags -rdynamic -U_FORTIFY_SOURCE
// test: stderr no NVIDIA GPU \(/dev/nvidiactl is missing\); to run without one, use `ferrule run`
// test: stderr cannot open /dev/nvidiactl: Permission denied.*join the group
// test: stderr cannot open /dev/nvidia0: No such device.*check with `nvidia-smi`
// test: stderr /dev/nvidia-uvm is missing: run `nvidia-modprobe -u -c=0`
// test: stderr kernel module "535\.[0-9.]*" is not supported: install one of releases 580, 590 and 595
// test: stderr architecture 0x170 is not supported
// test: stderr FERRULE_GPU is "sotf": set it to `hardware` or `soft`
#include "case.h"

#include <libgen.h>
#include <stdarg.h>

static void *soft_gpu;
static const char *refused_node = "";
static int refusal, poses_as_old_module, poses_as_ampere;

int open(const char *path, int flags, ...)
{
    if (!strcmp(path, refused_node)) return errno = refusal, -1;
    return ((int (*)(const char *, int, int))dlsym(soft_gpu ? soft_gpu : RTLD_NEXT, "open"))(path, flags, 0666);
}

int ioctl(int fd, unsigned long request, ...)
{
    enum { CHECK_VERSION = 0xd2, CONTROL = 0x2a, GET_ARCH_INFO = 0x20801701, AMPERE = 0x170 };
    va_list rest;
    va_start(rest, request);
    struct { uint32_t client, object, command, flags, *reply; } *call = va_arg(rest, void *);
    va_end(rest);
    int outcome = ((int (*)(int, unsigned long, void *))dlsym(soft_gpu ? soft_gpu : RTLD_NEXT, "ioctl"))(fd, request, call);
    if (poses_as_old_module && (uint8_t)request == CHECK_VERSION) memcpy(&call->command, "535", 3);
    if (poses_as_ampere && (uint8_t)request == CONTROL && call->command == GET_ARCH_INFO) *call->reply = AMPERE;
    return outcome;
}

static void initialise(const char *node, int error)
{
    Dl_info driver;
    char *path;
    int count;
    dladdr(dlsym(RTLD_DEFAULT, "cuInit"), &driver);
    if (asprintf(&path, "%s/libsoftgpu.so", dirname(realpath(driver.dli_fname, NULL))) < 0) abort();
    if (!(soft_gpu = dlopen(path, RTLD_NOW))) abort();
    refused_node = node, refusal = error;
    setenv("FERRULE_GPU", "hardware", 1);
    setenv("PATH", "", 1); /* keeps a real nvidia-modprobe from running */
    result("init", cuInit(0));
    result("again", cuInit(0));
    result("count", cuDeviceGetCount(&count));
}

CASE(nothing_wrong) { initialise("", 0); }
CASE(no_node) { initialise("/dev/nvidiactl", ENOENT); }
CASE(no_permission) { initialise("/dev/nvidiactl", EACCES); }
CASE(node_will_not_open) { initialise("/dev/nvidia0", ENODEV); }
CASE(no_uvm_node) { initialise("/dev/nvidia-uvm", ENOENT); }
CASE(old_module) { poses_as_old_module = 1, initialise("", 0); }
CASE(other_chip) { poses_as_ampere = 1, initialise("", 0); }

CASE(misspelt_choice)
{
    setenv("FERRULE_GPU", "sotf", 1);
    result("init", cuInit(0));
}
