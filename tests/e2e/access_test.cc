// TLS, tokens and where the daemon may listen. All of it stays on loopback.
#include "absl/strings/str_split.h"
#include "tests/support/processes.h"

namespace tiletune::test {
namespace {

using testing::HasSubstr;

constexpr const char* kLookup = " lookup matmul --m 2 --n 2 --k 2";

class AccessTest : public DaemonTest {
 protected:
  AccessTest() {
    WriteFile(folder_ / "token", "\xEF\xBB\xBFright-token\r\n");
    WriteFile(folder_ / "wrong", "right-tokem\n");
  }

  // Makes the certificate `name`.crt, signed by `signer`, or self-signed if `signer` is empty.
  void Certify(const std::string& name, const std::string& signer = "") const {
    std::string command = absl::StrCat(
        "/usr/bin/env openssl req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256",
        " -addext subjectAltName=IP:127.0.0.1 -subj /CN=", name, " -keyout ", folder_ / name,
        ".key -out ", folder_ / name, ".crt");
    if (!signer.empty())
      absl::StrAppend(&command, " -CA ", folder_ / signer, ".crt -CAkey ", folder_ / signer,
                      ".key");
    const Finished openssl = RunProgram(absl::StrSplit(command, ' '));
    ASSERT_EQ(openssl.exit_code, 0) << openssl.err;
  }

  void StartWithTls(std::vector<std::string> flags) {
    Certify("ca");
    Certify("stranger");
    Certify("daemon", "ca");
    flags.insert(flags.end(),
                 {"--tls-cert", folder_ / "daemon.crt", "--tls-key", folder_ / "daemon.key"});
    Start(flags, "127.0.0.1:0");
  }

  std::string Trusting(const std::string& ca) const { return " --tls-ca " + folder_ / ca + ".crt"; }
  std::string As(const std::string& name) const {
    return absl::StrCat(" --tls-cert ", folder_ / name, ".crt --tls-key ", folder_ / name, ".key");
  }
};

TEST_F(AccessTest, AClientMustTrustTheDaemonsSigner) {
  StartWithTls({});
  EXPECT_EQ(Cli(Trusting("ca") + kLookup).exit_code, 0);
  EXPECT_EQ(Cli(Trusting("stranger") + kLookup).exit_code, 1);
  EXPECT_EQ(Cli(kLookup).exit_code, 1);
}

TEST_F(AccessTest, MutualTlsRefusesAMissingOrForeignCertificate) {
  StartWithTls({"--tls-client-ca", folder_ / "ca.crt"});
  Certify("friend", "ca");
  Certify("foe", "stranger");
  EXPECT_EQ(Cli(Trusting("ca") + As("friend") + kLookup).exit_code, 0);
  EXPECT_EQ(Cli(Trusting("ca") + As("foe") + kLookup).exit_code, 1);
  EXPECT_EQ(Cli(Trusting("ca") + kLookup).exit_code, 1);
}

TEST_F(AccessTest, EveryCallThatChangesStateOrUsesADeviceNeedsTheToken) {
  Start({"--token-file", folder_ / "token"});
  for (const char* token : {"", "right-tokem", "right-toke", "right-token2"}) {
    const Client client(address_, {.credentials = {.token = token}});
    for (const absl::Status& status :
         {client.Tune({}).status(), client.Measure({}).status(), client.Sweep({}).status(),
          client.Import({}).status(), client.Forget({}).status(), client.CancelJob(1).status(),
          client.Diagnose("", [](const v1::Finding& /*finding*/) {}),
          client.Backup([](absl::string_view /*piece*/) { return absl::OkStatus(); })}) {
      EXPECT_THAT(status, FailsWith(absl::StatusCode::kUnauthenticated, "token")) << token;
    }
  }
  EXPECT_EQ(Cli(kLookup).exit_code, 0);
  const std::string tune = " tune softmax --shape 2,9 --budget 30s --token-file ";
  EXPECT_THAT(Cli(tune + folder_ / "wrong").err, HasSubstr("missing or wrong"));
  EXPECT_EQ(Cli(tune + folder_ / "token").exit_code, 0);
}

TEST_F(AccessTest, UnprotectedAddressesAndBadFilesAreRefusedBeforeAnythingIsOpened) {
  Certify("daemon");
  WriteFile(folder_ / "empty", "\n");
  const std::string token = " --token-file " + folder_ / "token";
  for (const auto& [flags, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--listen 0.0.0.0:0" + token, "or else --insecure"},
           {"--listen 0.0.0.0:0" + As("daemon"), "or else --insecure"},
           {"--metrics-listen 0.0.0.0:0", "--public-metrics"},
           {"--token-file " + folder_ / "empty", "must hold a token"},
           {"--token-file " + folder_ / "missing", "does not exist"},
           {"--tls-cert " + folder_ / "daemon.crt", "need each other"},
           {"--tls-client-ca " + folder_ / "daemon.crt", "needs --tls-cert"},
           {"--tls-cert " + folder_ / "daemon.key --tls-key " + folder_ / "daemon.key",
            "no CERTIFICATE"}}) {
    const Finished daemon =
        RunProgram(absl::StrSplit(absl::StrCat("tiletuned --db ", db_, " ", flags), ' '));
    EXPECT_EQ(daemon.exit_code, 2) << flags;
    EXPECT_THAT(daemon.err, HasSubstr(cause));
  }
  EXPECT_FALSE(std::filesystem::exists(db_));
}

}  // namespace
}  // namespace tiletune::test
