import { expect } from "@playwright/test";
import { button, cli, inSandbox, sh, test } from "./fixture";

const before = `"""What a customer pays."""

from decimal import Decimal


def total(items: list[Item], coupon: Coupon | None = None) -> Decimal:
    """Add up a cart."""
    amount = sum(item.price for item in items)
    if coupon:
        amount -= coupon.value
    return amount
`;

const after = before
  .replace("import Decimal", "import ROUND_HALF_UP, Decimal")
  .replace("item.price for", "item.price * item.quantity for")
  .replace("amount -= coupon.value", "# A coupon never pays out.\n        amount = max(amount - coupon.value, Decimal(0))")
  .replace("return amount", 'return amount.quantize(Decimal("0.01"), ROUND_HALF_UP)');

const steps: [label: string, script: string][] = [
  ["Write tests/test_cart.py", "mkdir tests; echo 'import cart' >tests/test_cart.py"],
  ["Bash pip install pytest", "curl -fsS https://pypi.org/hello/; echo pytest >requirements.txt"],
  ["Edit cart.py, README.md", `cat >cart.py <<'END'\n${after}END\necho 'Totals are rounded to cents.' >>README.md`],
  ["Bash ruff format .", "echo >>tests/test_cart.py"],
  ["Bash rm -rf tests .git", "rm -rf tests .git"],
];

test.use({ viewport: { width: 1200, height: 820 }, deviceScaleFactor: 1.5 });

test("the README's picture", async ({ page, app }) => {
  await sh(`cat >cart.py <<'END'\n${before}END`);
  await cli("create", "shop", "--image", "host", "--copy", ".", "--ask=30m", "--allow-host", "pypi.org");
  for (const [label, script] of steps) await inSandbox("shop", `${script}\n/run/a13n-envd/step --label '${label}'`);
  await cli("undo", "shop");
  const waiting = inSandbox("shop", "curl -fsS https://docs.python.org/hello/");
  await page.goto(app.at("/sandbox/steps?name=shop&step=3&file=cart.py"));
  await expect(page.getByText("A coupon never pays out")).toBeVisible();
  await expect(button(page, "Allow once")).toBeEnabled();
  await page.screenshot({ path: "../../../../../docs/app.png" });
  await button(page, "Allow once").click();
  await waiting;
});
