"""What must be seen in whichever widget is open: work that is not saved, and work that can be recovered."""

from ..base_controller import Controller
from ..status import Status
from .files import ask_for_project_path
from .parts import button, column, row
from .readout import Message


class Banner:
    def __init__(self, controller: Controller) -> None:
        self._keeper, self._try = controller.keeper, controller.attempt
        keeper = self._keeper
        self.message = Message(lines=1)
        self.recover = button(
            "Recover", "Show those objects, and go on with them", lambda: self._try(keeper.take_offer)
        )
        self.decline = button("Dismiss", "Go on without them. Their file is kept.", keeper.decline_offer)
        self.retry = button("Try again", "Write what is not saved yet", lambda: self._try(self._write))
        self.elsewhere = button("Save elsewhere…", "Go on in a project on another disk", lambda: self._try(self._move))
        self._offer, self._rescue = row(self.recover, self.decline), row(self.retry, self.elsewhere)
        self.view = column(self.message.view, self._offer, self._rescue)
        self.show()

    def show(self) -> None:
        keeper, ledger, offer = self._keeper, self._keeper.ledger, self._keeper.offer
        trouble = f"Not saved. {ledger.trouble}" if ledger and ledger.trouble else ""
        words = trouble or (offer.words if offer else keeper.news or (ledger.remark if ledger else ""))
        self.message.show(Status(words, is_problem=bool(trouble or offer)))
        self.recover.text = "Open it anyway" if offer and offer.is_of_other_voxels else "Recover"
        self._offer.native.setVisible(offer is not None and not trouble)
        self._rescue.native.setVisible(bool(trouble))
        self.view.native.setVisible(bool(words))

    def _write(self) -> None:
        self._keeper.ensure_ledger().write()

    def _move(self) -> None:
        if path := ask_for_project_path(self.view, self._keeper):
            self._keeper.save_as(path, overwrite=True)
