from muse_jobs.cli.app import main

main()
