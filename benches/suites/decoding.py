"""The floor of the image and page rows: whole images, decoded by the fastest exact decoder."""

from dataclasses import dataclass, replace

from benches.harness import process, report
from benches.harness.bench import check
from benches.harness.job import Job, Result
from benches.harness.outcome import Goal, fastest, ratios

PACKAGES = {"Feedmill": "feedmill", "simplejpeg": "simplejpeg", "OpenCV": "opencv-python-headless"}


@dataclass
class Floor:
    jobs: dict[str, Job]

    @staticmethod
    def checked(files: list[str], others: list[str], dct: str) -> "Floor":
        """Feedmill's `decode` and the `others`, once they are seen to give the same pixels."""
        job = Job("decoders", "", files, "", "floors.decoding", cores=process.cores(1))
        jobs = {
            f"decoding by {name}": replace(job, task=f"{PACKAGES[name]} {dct}")
            for name in ["Feedmill", *others]
        }
        audits = [process.run(replace(job, measure="floors.pixels")) for job in jobs.values()]
        for job, audit in zip(jobs.values(), audits, strict=True):
            check(job, ["the pixels are not Feedmill's"] if audit != audits[0] else [])
        return Floor(jobs)

    def share(
        self, workload: str, ours: list[float], results: dict[str, list[Result]], target: float
    ) -> tuple[Goal, list[dict[str, str]]]:
        """The share that the rates `ours` have of the fastest decoder's, and each one's line."""
        rates = {name: [run["rows"] / run["cpu"] for run in results[name]] for name in self.jobs}
        best = fastest(rates)
        lines = [
            {"Workload": workload, "Floor": name, "Images/CPU s": report.spread(rate)}
            for name, rate in rates.items()
        ]
        return Goal(workload, "floor", best, ratios(ours, rates[best], 100), target), lines
