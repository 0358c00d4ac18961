#include "formats/FileKind.h"

#include "support/Error.h"

#include "llvm/ADT/StringExtras.h"

namespace tenon {
namespace {

using namespace std::string_view_literals;

/// How much of the start of a text is searched for words that give it away.
constexpr size_t sampleSize = 1 << 16;

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char *meaning;
};

constexpr Signature signatures[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, not the model itself; run `git lfs pull`, or download the file"},
    {0, "\x89TENON", "already compiled; load or run it instead"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {0, "\xfd\x37zXZ", "compressed with xz; unpack it first"},
    {0, "BZh", "compressed with bzip2; unpack it first"},
    {257, "ustar\0"sv, "a tar archive; unpack it first"},
    {257, "ustar  \0"sv, "a tar archive; unpack it first"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
    {0, "\177ELF", "a program or a library, not a model"},
    {0, "\x89PNG", "an image, not a model"},
    {0, "\xff\xd8\xff", "an image, not a model"},
    {0, "GGUF", "a GGUF file, which has weights but no graph; export the model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as Keras writes; export the model to ONNX"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {4, "\0\0\0\0{\""sv,
     "a safetensors file, which has weights but no graph; export the model to ONNX"},
};

bool isText(StringRef sample) {
  return llvm::all_of(sample,
                      [](unsigned char byte) { return byte >= ' ' || llvm::isSpace(byte); });
}

FileKind kindOfArchive(StringRef bytes) {
  // A zip file lists its members at its end.
  StringRef listing = bytes.take_back(1 << 22);
  check(listing.contains("PK\5\6"), "it is an incomplete zip archive; was its download cut off?");
  if (listing.contains("/archive_format") || listing.contains("serialized_exported_program"))
    return FileKind::ExportedProgram;
  check(!listing.contains("/constants.pkl"),
        "it is a TorchScript archive; export the model with torch.export, or in Python call "
        "tenon.compile(path, example_inputs)");
  check(!listing.contains("/data.pkl"),
        "it is a PyTorch checkpoint, such as a state_dict, which has weights but no graph; export "
        "the model with torch.export, and save that with torch.export.save");
  check(!listing.contains(".npy"), "it is an archive of NumPy arrays, not a model");
  fail("it is a zip archive, not a model; unpack it first");
}

FileKind kindOfText(StringRef bytes) {
  StringRef sample = bytes.take_front(sampleSize);
  sample.consume_front("\xef\xbb\xbf");
  sample = sample.ltrim();
  check(!sample.empty(), "the file is empty but for white space");
  if (sample.starts_with("<") &&
      (sample.contains_insensitive("<html") || sample.starts_with_insensitive("<!doctype")))
    fail("it is an HTML web page, not a model; download the raw file, not the page that shows it");
  // The aliases of locations may come first, and take any amount of room.
  if (sample.starts_with("module") || sample.contains("!torch.") || bytes.contains("func.func"))
    return FileKind::Mlir;
  std::string line;
  llvm::raw_string_ostream stream(line);
  llvm::printEscapedString(sample.split('\n').first.take_front(60).rtrim(), stream);
  fail("it is text, not a model; it starts with: {0}", line);
}

} // namespace

FileKind kindOfFile(StringRef bytes) {
  check(!bytes.empty(), "the file is empty");
  // Writers put a model's first field, its version number, first. No other format starts so,
  // except by the chance of a safetensors header's length.
  if (bytes.starts_with("\x08") && !bytes.substr(4).starts_with("\0\0\0\0"sv))
    return FileKind::Onnx;
  for (const Signature &signature : signatures)
    if (bytes.substr(signature.offset).starts_with(signature.bytes))
      fail("it is {0}", signature.meaning);
  if (bytes.starts_with("PK\3\4"))
    return kindOfArchive(bytes);
  if (bytes.starts_with("ML\xefR") || bytes.starts_with("\xff\xfe") ||
      bytes.starts_with("\xfe\xff"))
    return FileKind::Mlir;
  if (bytes.size() > 1 && bytes[0] == '\x80' && bytes[1] >= 2 && bytes[1] <= 5)
    fail("it is a Python pickle, such as an old PyTorch checkpoint; export the model to ONNX");
  if (isText(bytes.take_front(sampleSize)))
    return kindOfText(bytes);
  return FileKind::Onnx;
}

} // namespace tenon
