from saiten.flows.cli import main

main()
