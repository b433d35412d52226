"""`python -m renalcast`, which is how `torchrun -m renalcast train` starts its processes."""

from renalcast.cli.main import main

if __name__ == "__main__":
    main()
