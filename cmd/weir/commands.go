package main

import "github.com/spf13/cobra"

func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		newSinkCommand(a),
		newExtractorCommand(a),
		newLoaderCommand(a),
		newSetupCommand(a),
		newInspectCommand(a),
		newStatusCommand(a),
		newVerifyCommand(a),
		newAuditCommand(a),
		newPoolCommand(),
		newPackageCommand(),
	}
}
