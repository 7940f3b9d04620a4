#include "formats/onnx/external.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outlet.h"

static fp_status refuse(const fp_payload *payload, const char *why, fp_error *error)
{
    return fp_fail(error, FP_ERR_EXTERNAL_DATA, "external_data: the weight file '%.200s' %s",
                   payload->location, why);
}

fp_status fp_external_unreadable(const fp_payload *payload, fp_error *error)
{
    return refuse(payload, "cannot be read; check the disk", error);
}

static bool resolve_in(const char *folder, size_t folder_length, const char *name,
                       char resolved[PATH_MAX])
{
    char joined[PATH_MAX];
    int length = snprintf(joined, sizeof joined, "%.*s%s%s", (int)folder_length, folder,
                          folder_length ? "/" : "", name);

    return length >= 0 && length < PATH_MAX && realpath(joined, resolved);
}

static bool resolve_beside(const char *model_path, const char *name, char resolved[PATH_MAX])
{
    return model_path && resolve_in(model_path, fp_folder_length(model_path), name, resolved);
}

static bool lies_under(const char *path, const char *folder, size_t length)
{
    if (length > 0 && folder[length - 1] == '/')
        length--;
    return strncmp(path, folder, length) == 0 && path[length] == '/';
}

static bool climbs(const char *location)
{
    for (const char *dots = location; (dots = strstr(dots, "..")); dots++)
        if ((dots == location || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
            return true;
    return false;
}

/* A symlink may also lead to where the model's own one does, as in a Hugging Face cache. */
static bool is_with_model(const char *model_path, const char *location, const char *resolved)
{
    char folder[PATH_MAX];

    if (!model_path || location[0] == '/')
        return false;
    if (resolve_beside(model_path, ".", folder) && lies_under(resolved, folder, strlen(folder)))
        return true;
    return !climbs(location) && realpath(model_path, folder) &&
           lies_under(resolved, folder, fp_folder_length(folder));
}

static bool find(const fp_weight_folders *folders, const char *location, char resolved[PATH_MAX])
{
    if (location[0] == '/')
        return realpath(location, resolved);
    return resolve_beside(folders->model_path, location, resolved) ||
           (folders->allowed &&
            resolve_in(folders->allowed, strlen(folders->allowed), location, resolved));
}

static fp_status resolve(const fp_weight_folders *folders, const fp_payload *payload,
                         char resolved[PATH_MAX], fp_error *error)
{
    char allowed[PATH_MAX];

    if (payload->location[0] == '/' && !folders->allowed)
        return refuse(payload, "is named by an absolute path; allow its folder with fuse --weights",
                      error);
    if (!find(folders, payload->location, resolved))
        return refuse(payload,
                      folders->model_path ? "is missing; put it next to the model"
                                          : "is missing; name its folder with fuse --weights",
                      error);
    if (is_with_model(folders->model_path, payload->location, resolved) ||
        (folders->allowed && realpath(folders->allowed, allowed) &&
         lies_under(resolved, allowed, strlen(allowed))))
        return FP_OK;
    return refuse(payload,
                  "lies outside the model's folder; move it next to the model, or allow its folder "
                  "with fuse --weights",
                  error);
}

fp_status fp_external_open(const fp_weight_folders *folders, const fp_payload *payload,
                           int *descriptor, fp_error *error)
{
    char resolved[PATH_MAX];
    struct stat facts;

    FP_TRY(resolve(folders, payload, resolved, error));
    if (stat(resolved, &facts) != 0 || !S_ISREG(facts.st_mode))
        return refuse(payload, "is not a regular file; save the model again", error);
    if (payload->offset > (uint64_t)facts.st_size ||
        payload->size > (uint64_t)facts.st_size - payload->offset)
        return refuse(payload, "is too short; download or export it again", error);
    *descriptor = open(resolved, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    return *descriptor < 0 ? refuse(payload, "cannot be opened; make it readable", error) : FP_OK;
}

fp_status fp_external_read(const char *model_path, const fp_payload *payload, void *bytes,
                           fp_error *error)
{
    uint64_t done = 0;
    int descriptor;

    FP_TRY(fp_external_open(&(fp_weight_folders){model_path}, payload, &descriptor, error));
    while (done < payload->size) {
        ssize_t got = pread(descriptor, (char *)bytes + done, payload->size - done,
                            (off_t)(payload->offset + done));

        if (got > 0)
            done += (uint64_t)got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    close(descriptor);
    return done == payload->size ? FP_OK : fp_external_unreadable(payload, error);
}
