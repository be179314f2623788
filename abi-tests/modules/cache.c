/* Compiled PTX is kept in a folder of our own, used again, and made again if it is damaged. */
// test: ferrule-only NVIDIA's driver has a cache of its own
#include "modules.h"

#include <glob.h>
#include <sys/stat.h>

static char root[] = "/tmp/ferrule-cache-test-XXXXXX", entry[256];

STEP(compile)
{
    CUmodule module;
    setenv("CUDA_CACHE_DISABLE", strcmp(step_label, "disabled") ? "0" : "1", 1);
    start();
    result(step_label, cuModuleLoadData(&module, PTX_HEAD PTX_EMPTY));
}

/* Compiles in a new process, and gives the inode of the cache's only entry, or 0. */
static ino_t compile_as(const char *label)
{
    glob_t found;
    struct stat status = {0};
    run_step("compile", label);
    if (glob(LABEL("%s/ferrule/*", root), 0, NULL, &found) == 0 && found.gl_pathc == 1)
        stat(strcpy(entry, found.gl_pathv[0]), &status);
    return status.st_ino;
}

CASE(reuse)
{
    setenv("CUDA_CACHE_PATH", mkdtemp(root), 1);
    truth("nothing_kept", compile_as("disabled") == 0);
    ino_t first = compile_as("first");
    truth("kept", first != 0);
    truth("used_again", compile_as("second") == first);
    if (truncate(entry, 100)) abort();
    truth("replaced", compile_as("damaged") != first);
    truth("nothing_else_written", !unlink(entry) && !rmdir(LABEL("%s/ferrule", root)) && !rmdir(root));
}
