/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for pipe2 */
#define _GNU_SOURCE

#include "base/janitor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

/* The read ends when the other end of its pipe closes. A process that is dying may make one more
 * file, so the removal has a second try. A shell, unlike a fork, costs a large host nothing. */
static const char script[] =
    "trap '' HUP INT TERM; remove() { command -p rm -rf -- \"$1\"; }\n"
    "{ read -r _; kill -s TERM -- -$$; remove \"$1\" || remove \"$1\"; } 2>/dev/null\n"
    "kill -s KILL -- -$$";

bool fp_unique_number(uint64_t *number)
{
    return getentropy(number, sizeof *number) == 0;
}

/* In a group of its own, which a signal from the terminal does not reach. 0 if it did not start. */
static pid_t spawn_shell(const char *path, int input)
{
    char *command[] = {"sh", "-c", (char *)script, "fuseplan", (char *)path, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t shell = 0;

    if (posix_spawn_file_actions_init(&files) != 0)
        return 0;
    if (posix_spawnattr_init(&attributes) == 0) {
        if (posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) != 0 ||
            posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO) != 0 ||
            posix_spawn(&shell, "/bin/sh", &files, &attributes, command, (char *[]){NULL}) != 0)
            shell = 0;
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&files);
    return shell;
}

fp_janitor fp_janitor_start(const char *path)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return (fp_janitor){0};

    fp_janitor janitor = {spawn_shell(path, ends[0]), ends[1]};

    close(ends[0]);
    if (!janitor.group)
        close(ends[1]);
    return janitor;
}

void fp_janitor_dismiss(fp_janitor *janitor)
{
    if (!janitor->group)
        return;
    kill(-janitor->group, SIGKILL);
    close(janitor->lifeline);
    while (waitpid(janitor->group, NULL, 0) < 0 && errno == EINTR)
        continue;
    *janitor = (fp_janitor){0};
}
