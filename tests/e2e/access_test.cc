// TLS, tokens and where the daemon may listen. All of it stays on loopback.
#include <csignal>

#include "absl/strings/match.h"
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

TEST_F(AccessTest, EveryCallBeyondLookupsNeedsTheToken) {
  Start({"--token-file", folder_ / "token"});
  for (const char* token : {"", "right-tokem", "right-toke", "right-token2"}) {
    const Client client(address_, {.credentials = {.token = token}});
    for (const absl::Status& status :
         {client.Tune({}).status(), client.Measure({}).status(), client.Sweep({}).status(),
          client.Import({}).status(), client.Forget({}).status(), client.CancelJob(1).status(),
          client.Export({}, [](const v1::Answer& /*record*/) {}), client.ListMisses().status(),
          client.ListRecords({}, [](const v1::Answer& /*record*/) {}),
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

TEST_F(AccessTest, AnotherLocalUserCanLookUpAndNothingElse) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  // The other user may be unable to reach the build, so it gets a copy.
  namespace fs = std::filesystem;
  const TempDir copy;
  fs::create_directory(copy / "bin");
  fs::copy_file(fs::canonical(programs_ / "tiletune"), copy / "bin/tiletune");
  fs::copy(fs::canonical(programs_ / "tiletune").parent_path() / "../lib", copy / "lib");
  for (const std::string& folder : {copy / "", folder_ / ""})
    fs::permissions(folder, fs::perms(0755));
  const auto as_stranger = [&](const std::string& words) {
    return RunProgram(
        absl::StrSplit(absl::StrCat("/usr/bin/env LD_LIBRARY_PATH=", copy / "lib",
                                    " setpriv --reuid 65534 --regid 65534 --clear-groups ",
                                    copy / "bin/tiletune", " --server ", address_, " ", words),
                       ' ', absl::SkipEmpty()));
  };
  for (const std::string& listen : {std::string("127.0.0.1:0"), "unix:" + folder_ / "open"}) {
    for (const bool is_allowed : {false, true}) {
      Start({"--allow-user", is_allowed ? "65534" : "65533"}, listen);
      if (listen.starts_with("unix")) fs::permissions(folder_ / "open", fs::perms::all);
      EXPECT_EQ(as_stranger(kLookup).exit_code, 0);
      for (const char* words : {"export", "list", "misses", "backup /dev/null", "forget --all",
                                "tune softmax --shape 2,3 --budget 30s"}) {
        const Finished stranger = as_stranger(words);
        EXPECT_EQ(stranger.exit_code == 0, is_allowed) << words << stranger.err;
        EXPECT_EQ(absl::StrContains(stranger.err, "--allow-user"), !is_allowed) << words;
        EXPECT_EQ(Cli(words).exit_code, 0) << words;
      }
      Stop(SIGTERM);
    }
  }
}

TEST_F(AccessTest, ATokenIsNotSentInClearToAnAddressThatMayLeadOffTheHost) {
  Start({"--token-file", folder_ / "token"}, "127.0.0.1:0");
  // The client cannot tell that this spelling stays on loopback.
  const Client client("ipv4:" + address_, {.credentials = {.token = "right-token"}});
  EXPECT_OK(client.ListDevices().status());
  EXPECT_THAT(client.ListJobs().status(),
              FailsWith(absl::StatusCode::kUnauthenticated, "was not sent"));
  EXPECT_OK(Client(address_, {.credentials = {.token = "right-token"}}).ListJobs().status());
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
