from muse_jobs.cli import main

main()
