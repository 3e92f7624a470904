"""A plugin for workers on other machines."""

from barca import observe
from barca.hookspecs import hookimpl


class WatchEveryStep:
    """Sensors and tasks report their reads too. A sensor that looked in a folder which was never
    sent would otherwise see no change, ever."""

    @hookimpl
    def barca_wrap_step(self) -> None:
        if observe.observer and observe.observer.recording:
            observe.observer.recording.everything = True
