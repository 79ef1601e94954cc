from tailwise.cli.main import run

run()
