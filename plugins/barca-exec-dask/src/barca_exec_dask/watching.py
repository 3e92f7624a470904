"""A plugin for workers on other machines."""

from barca import hookimpl, observe


class WatchEveryStep:
    """Sensors and tasks report their reads too. A sensor that looked in a folder which was never
    sent would otherwise see no change, ever."""

    @hookimpl
    def barca_wrap_step(self) -> None:
        if observe.observer:
            observe.observer.watch_everything()
