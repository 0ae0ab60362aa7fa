#include "server/jobs/job_queue.h"

#include "tests/support/expect.h"

namespace tiletune::test {
namespace {

JobSpec Spec(int r, v1::JobKind kind = v1::JOB_KIND_TUNE) {
  JobSpec spec = {.kind = kind, .key = QueryFor("softmax {shape: " + std::to_string(r) + "}")};
  spec.key.set_target("t");
  return spec;
}

v1::JobState StateOf(const std::shared_ptr<Job>& job) { return job->Await(0).job.state(); }

TEST(JobQueueTest, TunesOfOneKeyShareAJobUntilItEndsOrIsCancelled) {
  JobQueue queue;
  const auto first = Must(queue.Submit(Spec(1)));
  EXPECT_EQ(Must(queue.Submit(Spec(1))), first);
  EXPECT_EQ(queue.Take("t"), first);
  EXPECT_EQ(Must(queue.Submit(Spec(1))), first);
  EXPECT_EQ(first->Await(0).job.requests(), 3);
  EXPECT_NE(Must(queue.Submit(Spec(1, v1::JOB_KIND_MEASURE))), first);

  queue.Cancel(first);
  const auto second = Must(queue.Submit(Spec(1)));
  EXPECT_NE(second, first);
  queue.Finish(first, absl::CancelledError());
  EXPECT_EQ(Must(queue.Submit(Spec(1))), second);
}

TEST(JobQueueTest, ACancelledWaitingJobNeverRuns) {
  JobQueue queue;
  const auto first = Must(queue.Submit(Spec(1)));
  const auto second = Must(queue.Submit(Spec(2)));
  queue.Cancel(first);
  EXPECT_EQ(StateOf(first), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(queue.Take("t"), second);
  queue.Finish(second, v1::Answer());
  queue.Cancel(second);
  EXPECT_EQ(StateOf(second), v1::JOB_STATE_SUCCEEDED);
}

TEST(JobQueueTest, WaitingJobsAndHistoryAreBounded) {
  JobQueue queue;
  for (int i = 0; std::cmp_less(i, JobQueue::kMaxWaiting); ++i) ASSERT_OK(queue.Submit(Spec(i)));
  EXPECT_THAT(queue.Submit(Spec(-1)), FailsWith(absl::StatusCode::kResourceExhausted, "1024 jobs"));
  queue.Close();
  EXPECT_EQ(queue.List().size(), JobQueue::kFinishedKept);
  EXPECT_THAT(queue.Find(1), FailsWith(absl::StatusCode::kNotFound, "no job 1"));
  EXPECT_THAT(queue.Submit(Spec(1)), FailsWith(absl::StatusCode::kUnavailable, "stopping"));
  EXPECT_EQ(queue.Take("t"), nullptr);
}

}  // namespace
}  // namespace tiletune::test
