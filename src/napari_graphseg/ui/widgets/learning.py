"""The line that says what the chosen class has learned."""

from functools import partial

from ..session import Session
from ..status import count
from .files import FileMenu
from .parts import menu, row, text

LINE_HELP = (
    "Each class learns from the objects that you make, correct or review, here and in like images of the folder.\n"
    "A model is used only on images like those, and only as far as it did better on examples held out."
)


class LearningLine:
    def __init__(self, session: Session, files: FileMenu) -> None:
        self._learning, self.summary = session.learning, text()
        self.summary.native.setWordWrap(False)
        actions = {"Save…": files.save_model, "Load…": files.load_model, "Forget": session.learning.forget}
        entries = {title: partial(session.workspace.do, action) for title, action in actions.items()}
        self.menu = menu("Model", "Save, load or forget the model of the chosen class", entries)
        self.view = row(self.summary, self.menu, shares=(1, 0))

    def show(self) -> None:
        learned = self._learning.learned
        self.summary.value = details = self._learning.summary()
        if learned.model is not None:
            details += f" in {count(learned.images, 'image')}\n" if learned.images else "\n"
            details += learned.model.summary.replace("; ", "\n")
        self.summary.tooltip = f"{details}\n\n{LINE_HELP}"
