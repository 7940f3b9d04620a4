/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for memmem */
#define _GNU_SOURCE

#include "backends/onnxruntime/bundle.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

enum { DOMAIN_LENGTH = sizeof FP_GENERATED_DOMAIN - 1 + 16 };

static const char signature[16] = "fuseplan bundle";

/* NULL if these bytes are not a library of operators. */
static const char *domain_of(fp_blob library)
{
    if (library.size < DOMAIN_LENGTH || memcmp(library.bytes, ELFMAG, SELFMAG) != 0)
        return NULL;

    const char *bytes = library.bytes;
    const char *found =
        memmem(bytes, library.size, FP_GENERATED_DOMAIN, strlen(FP_GENERATED_DOMAIN));

    return found && (size_t)(found - bytes) <= library.size - DOMAIN_LENGTH ? found : NULL;
}

static bool are_equal(const char *domain, const char *other)
{
    return domain && other && strncmp(domain, other, DOMAIN_LENGTH) == 0;
}

static bool calls(const fp_graph *graph, const char *domain)
{
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        const fp_node *node = &graph->nodes.items[n];

        if (node->op == FP_OP_CALL &&
            are_equal(((const fp_call_params *)node->params)->domain, domain))
            return true;
        for (uint32_t i = 0; i < fp_body_count(node); i++)
            if (calls(node->extra->bodies[i], domain))
                return true;
    }
    return false;
}

/* Takes the first library off a bundle. */
static fp_blob take_first(fp_blob *bundle)
{
    const char *bytes = bundle->bytes;
    uint64_t first = bundle->size;
    size_t both = bundle->size;

    if (both >= sizeof first + sizeof signature &&
        memcmp(bytes + both - sizeof signature, signature, sizeof signature) == 0) {
        both -= sizeof first + sizeof signature;
        memcpy(&first, bytes + both, sizeof first);
        first = first < both ? first : both;
    }
    *bundle = (fp_blob){bytes + first, both - (size_t)first};
    return (fp_blob){bytes, (size_t)first};
}

/* What is missing, too short or a pipe has no library to keep. */
static fp_status read_old(fp_arena *arena, const char *path, fp_blob *old, fp_error *error)
{
    struct stat facts;
    bool is_absent = stat(path, &facts) == 0 ? !S_ISREG(facts.st_mode) || facts.st_size < SELFMAG
                                             : errno == ENOENT || errno == ENOTDIR;

    *old = (fp_blob){0};
    return is_absent ? FP_OK : fp_file_read(arena, path, old, error);
}

fp_status fp_plan_bundles(fp_arena *arena, const char *path, const fp_model *model, fp_blob library,
                          fp_bundle *during, fp_bundle *after, fp_error *error)
{
    const char *own = domain_of(library);
    fp_blob old;

    *during = *after = (fp_bundle){0};
    FP_TRY(read_old(arena, path, &old, error));
    FP_TRY(FP_PUSH(arena, during, library));
    FP_TRY(FP_PUSH(arena, after, library));
    while (old.size > 0) {
        fp_blob part = take_first(&old);
        const char *domain = domain_of(part);

        if (!domain || are_equal(domain, own))
            continue;
        FP_TRY(FP_PUSH(arena, during, part));
        if (calls(model->graph, domain))
            FP_TRY(FP_PUSH(arena, after, part));
    }
    /* Fusing a fused model mostly finds nothing new, and then its library stays as it is. */
    if (after->count > 1 && !calls(model->graph, own)) {
        *during = (fp_bundle){during->items + 1, during->count - 1};
        *after = (fp_bundle){after->items + 1, after->count - 1};
    }
    return FP_OK;
}

void fp_write_bundle(fp_outlet *out, const fp_bundle *bundle)
{
    for (uint32_t i = 0; i < bundle->count; i++)
        fp_outlet_write(out, bundle->items[i].bytes, bundle->items[i].size);
    for (uint32_t i = bundle->count - 1; i-- > 0;) {
        uint64_t size = bundle->items[i].size;

        fp_outlet_write(out, &size, sizeof size);
        fp_outlet_write(out, signature, sizeof signature);
    }
}
