#include "Fixture.h"
#include "Manifest.h"
#include "support/Error.h"
#include "tenon/Format.h"

#include <protozero/pbf_writer.hpp>

#include <fstream>
#include <sys/mman.h>

namespace tenon::test {
namespace {

class ArtifactTest : public RuntimeTest {
protected:
  ArtifactTest() {
    write(fixtureArtifact());
    bytes = readFile(path);
    std::memcpy(&header, bytes.data(), sizeof(header));
  }

  Outcome loadBytes(const std::string &contents) {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << contents;
    return load();
  }

  Outcome loadWithHeader() {
    header.headerChecksum = layout::checksumOf(header);
    return loadBytes(bytes.replace(0, sizeof(header), (const char *)&header, sizeof(header)));
  }

  std::string flipped(size_t position) {
    std::string copy = bytes;
    copy[position] ^= 0x10;
    return copy;
  }

  bool computes(float factor) {
    Call call(5);
    return call.run(session).code == TENON_OK && call.isRight(factor);
  }

  std::string bytes;
  layout::Header header;
};

TEST_F(ArtifactTest, KeepsTheSignatureAndSummary) {
  ASSERT_EQ(load().message, "");
  ASSERT_EQ(tenonModelInputCount(model), 3);
  ASSERT_EQ(tenonModelOutputCount(model), 1);
  const TenonPort &y = *tenonModelInput(model, 1);
  EXPECT_STREQ(y.name, "y");
  EXPECT_EQ(y.dtype, TENON_F32);
  ASSERT_EQ(y.rank, 2);
  EXPECT_STREQ(y.shape[0].text, "batch");
  EXPECT_EQ(y.shape[0].size, -1);
  EXPECT_EQ(y.shape[1].size, 4);
  EXPECT_EQ(tenonModelOutput(model, 0)->shape[0].size, -1);
  EXPECT_EQ(tenonModelInput(model, 3), nullptr);
  EXPECT_EQ(tenonModelSummary(model), fixtureArtifact().summary);
}

TEST_F(ArtifactTest, CopiedWeightsGiveTheSameResultsAndBytes) {
  options.copyWeights = options.verifyWeights = true;
  ASSERT_EQ(load().message, "");
  EXPECT_TRUE(computes(1));
  int64_t size;
  const char *start = static_cast<const char *>(tenonModelBytes(model, &size));
  EXPECT_TRUE(std::string(start, size) == bytes);
}

TEST_F(ArtifactTest, ReplacingTheFileLeavesALoadedModelAlone) {
  ASSERT_EQ(load().message, "");
  write(fixtureArtifact(2));
  EXPECT_TRUE(computes(1));
  ASSERT_EQ(load().message, "");
  EXPECT_TRUE(computes(2));
}

TEST_F(ArtifactTest, AFailedWriteLeavesTheOldFileAndNothingElse) {
  Artifact artifact = fixtureArtifact(2);
  artifact.weights[0].compute = []() -> Array { fail("the weight is unreadable"); };
  EXPECT_THROW(write(artifact), Error);
  EXPECT_TRUE(readFile(path) == bytes);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST_F(ArtifactTest, WritingNamesAMissingFolder) {
  path = folder / "absent" / "model.tenon";
  EXPECT_THAT([&] { write(fixtureArtifact()); },
              testing::ThrowsMessage<Error>(HasSubstr("absent/model.tenon")));
}

TEST_F(ArtifactTest, WritesToAMemoryFile) {
  int descriptor = memfd_create("model", 0);
  path = "/proc/self/fd/" + std::to_string(descriptor);
  write(fixtureArtifact(3));
  ASSERT_EQ(load().message, "");
  close(descriptor);
  EXPECT_TRUE(computes(3));
}

TEST_F(ArtifactTest, RefusesWhatIsNoArtifact) {
  EXPECT_THAT(loadBytes("").message, HasSubstr("empty"));
  EXPECT_THAT(loadBytes("<html>").message,
              AllOf(HasSubstr("model.tenon"), HasSubstr("not a compiled Tenon model")));
  path = folder / "absent";
  EXPECT_THAT(load().message, HasSubstr("No such file"));
  path = folder;
  EXPECT_THAT(load().message, HasSubstr("folder"));
}

TEST_F(ArtifactTest, RefusesATruncatedFile) {
  for (size_t size : {size_t(20), sizeof(header), size_t(header.weights.offset), bytes.size() - 1})
    EXPECT_THAT(loadBytes(bytes.substr(0, size)).message, HasSubstr("truncated")) << size;
}

TEST_F(ArtifactTest, RefusesDamage) {
  for (size_t position = 0; position < header.object.offset; ++position)
    EXPECT_NE(loadBytes(flipped(position)).code, TENON_OK) << position;
  EXPECT_THAT(loadBytes(flipped(header.object.offset + 999)).message, HasSubstr("in its code"));
  EXPECT_THAT(loadBytes(flipped(header.weights.offset + 70)).message, HasSubstr("in its weights"));
}

TEST_F(ArtifactTest, RefusesASectionOutsideTheFile) {
  header.object.size = UINT64_MAX;
  EXPECT_THAT(loadWithHeader().message, HasSubstr("in its header"));
}

TEST_F(ArtifactTest, RefusesNewerVersionsByName) {
  header.producer = {"9.1.0"};
  header.abiVersion = 77;
  EXPECT_THAT(loadWithHeader().message, HasSubstr("Tenon 9.1.0 in ABI version 77"));
  header.version = 88;
  EXPECT_THAT(loadWithHeader().message, HasSubstr("Tenon 9.1.0 in format version 88"));
}

TEST_F(ArtifactTest, RefusesCodeForAnotherMachine) {
  Artifact artifact = fixtureArtifact();
  artifact.features = {"avx2", "neon"}; // No CPU has both.
  write(artifact);
  EXPECT_THAT(load().message, HasSubstr("this one lacks"));
  artifact.features = {"amx-tile"};
  write(artifact);
  EXPECT_THAT(load().message, HasSubstr("'amx-tile'"));
  artifact.triple = "riscv64-linux-gnu";
  write(artifact);
  EXPECT_THAT(load().message, HasSubstr("riscv64"));
  EXPECT_EQ(load().code, TENON_UNSUPPORTED);
}

TEST_F(ArtifactTest, HasTheFirstVersionUnlessItNeedsMore) {
  EXPECT_EQ(header.version, 1);
  EXPECT_EQ(header.abiVersion, 1);
  ASSERT_EQ(load().message, "");
  EXPECT_TRUE(computes(1));

  auto versionsOf = [&](auto change) {
    Artifact artifact = fixtureArtifact();
    change(artifact);
    write(artifact);
    std::memcpy(&header, readFile(path).data(), sizeof(header));
    return std::pair<int, int>(header.version, header.abiVersion);
  };
  EXPECT_EQ(versionsOf([](Artifact &it) { it.furtherEntries = {{"other"}}; }), std::pair(2, 2));
  EXPECT_EQ(versionsOf([](Artifact &it) { it.outputs[0].isCarried = true; }), std::pair(3, 2));
  EXPECT_EQ(versionsOf([](Artifact &it) { it.inputs[0].initialOffset = 0; }), std::pair(3, 1));
  EXPECT_EQ(versionsOf([](Artifact &it) { it.inputs[0].overwrites = true; }).second, 3);
  EXPECT_EQ(versionsOf([](Artifact &it) { it.inputs[0].slides = true; }).second, 4);
  EXPECT_EQ(versionsOf([](Artifact &it) { it.convention.nesting = "{}"; }), std::pair(3, 1));
  EXPECT_EQ(versionsOf([](Artifact &it) {
              it.furtherEntries = {{.name = "other", .convention = {.padsOnRight = true}}};
            }),
            std::pair(3, 2));
}

TEST_F(ArtifactTest, KeepsTheConvention) {
  Artifact artifact = fixtureArtifact();
  artifact.convention = {.nesting = "[1]", .generation = "[2]", .padsOnRight = true};
  write(artifact);
  ASSERT_EQ(load().message, "");
  const TenonConvention &convention = *tenonModelEntry(model, 0)->convention;
  EXPECT_STREQ(convention.nesting, "[1]");
  EXPECT_STREQ(convention.generation, "[2]");
  EXPECT_TRUE(convention.padsOnRight);
  EXPECT_FALSE(convention.followsTorchSeed);
}

TEST(ManifestTest, ReadsTheStateOfTheFirstVersion) {
  // An input `s`, f32[3], that starts at the offset 64, and an output that replaces it.
  constexpr char bytes[] = "\x0a\x0a\x0a\x01s\x10\x01\x1a\x01\x33\x28\x40"
                           "\x12\x0a\x0a\x01s\x10\x01\x1a\x01\x33\x20\x00";
  auto entries = runtime::Manifest::parse({bytes, sizeof(bytes) - 1}).entries;
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(entries[0].arguments.at(0).initialOffset, 64);
  EXPECT_EQ(entries[0].arguments.at(0).start.at(0).factor, 3);
  EXPECT_TRUE(entries[0].results.at(0).isState);
  EXPECT_FALSE(entries[0].results.at(0).isInPlace);
}

TEST(ManifestTest, SkipsFieldsOfLaterVersions) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_string(99, "later");
  writer.add_string(layout::tag(layout::ManifestField::Cpu), "znver3");
  EXPECT_EQ(runtime::Manifest::parse(bytes).codes[0].cpu, "znver3");
}

} // namespace
} // namespace tenon::test
