from libero_rig.cli import main

main()
