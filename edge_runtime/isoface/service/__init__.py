"""Transport-independent commands on a Recognizer, shared by all interfaces."""

from isoface.service.enrollment_session import EnrollmentSession, Progress
from isoface.service.recognizer_service import RecognizerService
from isoface.service.requests import (
    DropLearned,
    EnrollImages,
    EnrollLive,
    EnrollTrack,
    ExportPerson,
    Forget,
    ListPeople,
    Merge,
    Recognize,
    Rename,
    Request,
)

__all__ = [
    "DropLearned",
    "EnrollImages",
    "EnrollLive",
    "EnrollTrack",
    "EnrollmentSession",
    "ExportPerson",
    "Forget",
    "ListPeople",
    "Merge",
    "Progress",
    "Recognize",
    "RecognizerService",
    "Rename",
    "Request",
]
