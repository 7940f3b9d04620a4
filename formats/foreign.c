#include "formats/foreign.h"

#include <string.h>

#include "base/text.h"

#define MAGIC(bytes)                                                                               \
    {                                                                                              \
        (bytes), sizeof(bytes) - 1                                                                 \
    }

#define CHECKPOINT_ADVICE                                                                          \
    ", not an ONNX model; load it in PyTorch and export it with torch.onnx.export"

typedef struct {
    size_t offset;
    fp_blob magic;
    const char *message;
} signature;

/* The NULs before a magic number are the high bytes of an offset or a length. */
static const signature binary_signatures[] = {
    {0, MAGIC("PK\3\4"), "this is a zip archive, such as a PyTorch checkpoint" CHECKPOINT_ADVICE},
    {0, MAGIC("\x80\2"), "this is a pickle, such as a PyTorch checkpoint" CHECKPOINT_ADVICE},
    {0, MAGIC("\x80\3"), "this is a pickle, such as a PyTorch checkpoint" CHECKPOINT_ADVICE},
    {0, MAGIC("\x80\4"), "this is a pickle, such as a PyTorch checkpoint" CHECKPOINT_ADVICE},
    {0, MAGIC("\x80\5"), "this is a pickle, such as a PyTorch checkpoint" CHECKPOINT_ADVICE},
    {4, MAGIC("\0\0\0\0{"),
     "this is a safetensors file, which holds weights and no graph; export the model to ONNX, "
     "with torch.onnx.export or optimum-cli"},
    {0, MAGIC("GGUF"),
     "this is a GGUF file, which holds weights and no graph; export the original model to ONNX"},
    {3, MAGIC("\0TFL3"), "this is a TFLite model; convert it to ONNX, for example with tf2onnx"},
    {3, MAGIC("\0ORTM"),
     "this is in ONNX Runtime's own .ort format; use the .onnx file that it was made from"},
    {0, MAGIC("\x89HDF"),
     "this is an HDF5 file, such as a Keras model; convert it to ONNX, for example with tf2onnx"},
    {0, MAGIC("\xff\xfe"), "this is text in UTF-16; save it as UTF-8"},
    {0, MAGIC("\xfe\xff"), "this is text in UTF-16; save it as UTF-8"},
    {0, MAGIC("\x1f\x8b"), "this is a gzip archive; unpack it, and name the .onnx file in it"},
};

/* These may follow a byte-order mark and white space. */
static const signature text_signatures[] = {
    {0, MAGIC("version https://git-lfs"),
     "this is a Git LFS pointer, not the model itself; run 'git lfs pull' to fetch it"},
    {0, MAGIC("<ir_version"), "this is ONNX's text syntax; save it in binary with onnx.save"},
    {0, MAGIC("<\n"), "this is ONNX's text syntax; save it in binary with onnx.save"},
    {0, MAGIC("ir_version:"), "this is ONNX as protobuf text; save it in binary with onnx.save"},
    {0, MAGIC("<"),
     "this is an HTML or XML page, not an ONNX model; download the raw file instead of the page "
     "about it"},
    {0, MAGIC("{"),
     "this is JSON, such as a configuration or a server's error, not an ONNX model; name the "
     ".onnx file"},
};

static bool holds_at(fp_blob file, size_t offset, fp_blob magic)
{
    return file.size >= offset + magic.size &&
           memcmp((const char *)file.bytes + offset, magic.bytes, magic.size) == 0;
}

static const char *match(fp_blob file, size_t start, const signature *signatures, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (holds_at(file, start + signatures[i].offset, signatures[i].magic))
            return signatures[i].message;
    return NULL;
}

static size_t start_of_text(fp_blob file)
{
    const char *bytes = file.bytes;
    size_t at = fp_byte_order_mark(bytes, file.size);

    while (at < file.size && bytes[at] && strchr(" \t\r\n", bytes[at]))
        at++;
    return at;
}

const char *fp_foreign_format(fp_blob file)
{
    const char *message = match(file, 0, binary_signatures, FP_COUNT_OF(binary_signatures));

    if (message)
        return message;
    return match(file, start_of_text(file), text_signatures, FP_COUNT_OF(text_signatures));
}
