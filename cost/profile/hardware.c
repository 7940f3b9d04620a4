#include "cost/profile/hardware.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/quote.h"
#include "base/text.h"

/* The value of one line of /proc/cpuinfo, if the line is about `field`. */
static const char *value_of(const char *line, const char *field)
{
    size_t length = strlen(field);

    if (strncmp(line, field, length) != 0)
        return NULL;
    line += length + strspn(line + length, " \t");
    return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

/* Virtual machines give many generations one name, so the numbers of the model count too. */
static void describe_processor(fp_text *device, fp_text *architecture)
{
    static const char *const numbers[] = {"cpu family", "model", "CPU implementer", "CPU part"};
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[4096];

    if (!info)
        return;
    while (fgets(line, sizeof line, info) && line[0] != '\n') {
        line[strcspn(line, "\n")] = '\0';
        if (value_of(line, "model name"))
            fp_text_add(device, value_of(line, "model name"));
        for (size_t i = 0; i < FP_COUNT_OF(numbers); i++)
            if (value_of(line, numbers[i]))
                fp_text_format(architecture, "/%s", value_of(line, numbers[i]));
    }
    (void)fclose(info);
}

fp_status fp_complete_hardware(fp_arena *arena, fp_hardware *hardware)
{
    fp_text device = {.arena = arena}, architecture = {.arena = arena};
    struct utsname system;

    if (!hardware->device) {
        fp_text_add(&architecture, uname(&system) == 0 ? system.machine : "unknown");
        describe_processor(&device, &architecture);
        hardware->device = fp_text_string(device.length ? &device : &architecture);
    }
    if (!hardware->architecture)
        hardware->architecture = fp_text_string(&architecture);
    if (!hardware->driver)
        hardware->driver = "";
    return fp_arena_status(arena);
}

static bool is_in_word(char c)
{
    return fp_is_letter((unsigned char)c) || fp_is_digit(c);
}

bool fp_device_is_called(const char *device, const char *words)
{
    size_t length = strlen(words), room = strlen(device);

    for (size_t at = 0; at + length <= room; at++)
        if (fp_same_word(device + at, length, words) && !is_in_word(device[at + length]) &&
            (at == 0 || !is_in_word(device[at - 1])))
            return true;
    return false;
}
