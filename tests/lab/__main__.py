"""python -m tests.lab up | down"""

import argparse
import sys

from . import services
from .config import CLOUDS_YAML, NOVA_CONF
from .processes import LabError, end_like_ctrl_c


def main() -> None:
    parser = argparse.ArgumentParser(description="Keep a lab up, so that test runs need not each start their own.")
    parser.add_argument("command", choices=["up", "down"])
    if parser.parse_args().command == "down":
        services.down()
        return
    end_like_ctrl_c()
    try:
        services.up()
    except (LabError, KeyboardInterrupt) as error:
        services.down()
        sys.exit(str(error))
    print(f"nova_config: {NOVA_CONF}\nexport OS_CLIENT_CONFIG_FILE={CLOUDS_YAML}  # clouds: admin, demo, service")


main()
